"""Ask a registry for the version that an install would now get. That runs none of the package's code."""

import json
import os
import re
from dataclasses import replace

from uv import find_uv_bin

from orkas_host.base.atomic import staging_folder
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.untyped_json import dict_at
from orkas_host.packages.records import Origin
from orkas_host.packages.registry import Package
from orkas_host.safety.sandbox.backends.choice import choose_backend
from orkas_pkg.ecosystems.build_sandbox import BuildSandbox, open_build_sandbox
from orkas_pkg.ecosystems.npm import INSTALL, for_npm
from orkas_pkg.ecosystems.pip_settings import for_uv
from orkas_pkg.ecosystems.registries import declaration_for
from orkas_pkg.ecosystems.uv import host_python


def latest_in_registry(folders: Folders, package: Package, origin: Origin) -> str:
    python = next(iter(package.runtime.interpreters), host_python())
    declaration, backend = declaration_for(origin), choose_backend(folders).backend
    with (
        staging_folder(folders) as work,
        open_build_sandbox(folders, package.name, origin.source, work, backend) as sandbox,
    ):
        [requirement] = declaration.requirements
        try:
            found = (
                _from_npm(sandbox, requirement)
                if declaration.ecosystem == "node"
                else _from_uv(sandbox, requirement, python)
            )
        except OrkasError as error:
            raise OrkasError("fetch_failed", f"Cannot look up {origin.source}. {error}") from error
    if not found:
        raise OrkasError("unknown_ref", f"The registry has no version of {requirement}.")
    return found


def _from_npm(sandbox: BuildSandbox, requirement: str) -> str | None:
    """Let `npm install` choose, since `npm view` lists a whole range, and ignores `before`."""
    (sandbox.folder / "package.json").write_text("{}")
    options = ["--package-lock-only", "--ignore-scripts", "--save-exact", "--prefer-online"]
    sandbox.run([*INSTALL, *options, "--", requirement], sandbox.folder, for_npm(os.environ))
    chosen = json.loads((sandbox.folder / "package-lock.json").read_bytes())["packages"]
    return dict_at(chosen, f"node_modules/{next(iter(chosen['']['dependencies']))}").get("version")


def _from_uv(sandbox: BuildSandbox, requirement: str, python: str) -> str | None:
    (sandbox.folder / "requirements.in").write_text(requirement)
    given, uv = for_uv(os.environ), find_uv_bin()
    argv = [uv, "pip", "compile", "--no-deps", "--no-header", "--refresh", "--python", python, *given.options]
    output = sandbox.run(
        [*argv, "requirements.in"], sandbox.folder, replace(given, readable=[*given.readable, uv])
    )
    return found[1] if (found := re.search(r"^[\w.-]+==(\S+)", output, re.MULTILINE)) else None
