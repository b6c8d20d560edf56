"""Fill `node_modules` and run a build, in a copy of the tree that the commands then run from."""

import base64
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from orkas_host.base.folders import ensure_private_folder
from orkas_host.base.untyped_json import dict_at
from orkas_host.dependencies.locked import NOT_LOCKED, LockedDependencies, npm_pins
from orkas_host.packages.records import Declaration, Omission
from orkas_host.packages.registry import TREE
from orkas_pkg.ecosystems import node
from orkas_pkg.ecosystems.build_sandbox import BuildSandbox, StepError
from orkas_pkg.ecosystems.layout import Layout, rewrite
from orkas_pkg.ecosystems.step_options import StepOptions

LOCK = "package-lock.json"
INSTALL = ("npm", "install", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error")
_PASSED_SETTINGS = re.compile(
    r"(@[\w.-]+:)?registry|before|ca|cafile|fetch-[\w-]+|https-proxy|ignore-scripts|min-release-age|nodedir"
    r"|noproxy|offline|prefer-offline|proxy|strict-ssl"
)


class NodeBuild:
    def __init__(
        self,
        sandbox: BuildSandbox,
        layout: Layout,
        declarations: Sequence[Declaration],
        locked: LockedDependencies = NOT_LOCKED,
    ) -> None:
        """The host does all its own writing here, before the package's code could have planted a link."""
        self.unmet: list[Omission] = []
        self._sandbox = sandbox
        self._declarations = declarations
        self._options = for_npm(os.environ)
        self._copy = layout.copy_to(sandbox.folder / TREE)
        files = [declaration.file for declaration in declarations if declaration.file in layout.files]
        self._projects = {file: node.NodeProject(layout, file) for file in files}
        self._exact = _exact_requirements([each for each in declarations if each.file not in files], locked)
        pinned = dict(each.rsplit("@", 1) for each in self._exact.values())
        (sandbox.folder / node.NAME).write_text(json.dumps({"dependencies": pinned} if pinned else {}))
        if pinned:
            _write_lock(sandbox.folder, locked.npm[""])
        for file, project in self._projects.items():
            if file in locked.npm:
                _write_lock((self._copy / file).parent, locked.npm[file])
            scripts = dict_at(project.fields, "scripts")
            if project.build is None and not scripts.keys().isdisjoint(node.PREPARING):
                others = {name: script for name, script in scripts.items() if name not in node.PREPARING}
                rewrite(self._copy / file, json.dumps(project.fields | {"scripts": others}, indent=2))

    def install(self) -> None:
        for declaration in self._declarations:
            try:
                self._install(declaration)
            except StepError as error:
                if declaration.is_essential:
                    raise
                self.unmet.append(Omission(declaration.file, str(error)))

    def _install(self, declaration: Declaration) -> None:
        _require_npm()
        run = partial(self._sandbox.run, options=self._options)
        if declaration.file not in self._projects:  # Above the copy, where Node looks last.
            run(
                [*INSTALL, "--", *(self._exact.get(each, each) for each in declaration.requirements)],
                self._sandbox.folder,
            )
            return
        project, folder = self._projects[declaration.file], (self._copy / declaration.file).parent
        run([*INSTALL, "--include=dev" if project.needs_dev_dependencies else "--omit=dev"], folder)
        for script in project.build or ():
            run(["npm", "run", script], folder)


def resolve_npm(sandbox: BuildSandbox, layout: Layout, declarations: Sequence[Declaration]) -> dict[str, Any]:
    """Return the packages that npm would install for one `package.json`, or for some requirements."""
    _require_npm()
    folder, words = (
        sandbox.folder / os.urandom(8).hex(),
        [line for each in declarations for line in each.requirements],
    )
    if (file := declarations[0].file) in layout.files:
        folder, words = (layout.copy_to(folder) / file).parent, []
    else:
        (ensure_private_folder(folder) / node.NAME).write_text("{}")
    only_resolve = (
        "--package-lock-only",
        "--ignore-scripts",
        "--omit-lockfile-registry-resolved",
        "--lockfile-version=3",
    )
    sandbox.run([*INSTALL, *only_resolve, "--", *words], folder, for_npm(os.environ))
    return npm_pins(dict_at(json.loads(sandbox.read(folder / LOCK) or "{}"), "packages"))


def _exact_requirements(declarations: Sequence[Declaration], locked: LockedDependencies) -> dict[str, str]:
    """Map each requirement that is pinned to NAME@VERSION."""
    names = {
        line: line[0] + line[1:].partition("@")[0] for each in declarations for line in each.requirements
    }
    return {
        line: f"{name}@{version}" for line, name in names.items() if (version := locked.npm_version(name))
    }


def _write_lock(folder: Path, packages: Mapping[str, Any]) -> None:
    (folder / LOCK).unlink(missing_ok=True)
    (folder / LOCK).write_text(json.dumps({"lockfileVersion": 3, "packages": {"": {}, **packages}}))


def _require_npm() -> None:
    if not has_npm():
        raise StepError("It needs Node.js and npm, which are not on the PATH.")


def has_npm() -> bool:
    return bool(shutil.which("npm") and shutil.which("node"))


def node_version(sandbox: BuildSandbox) -> str:
    return sandbox.run(["node", "--version"], Path("/"), StepOptions()).rpartition("\n")[2]


def for_npm(environment: Mapping[str, str]) -> StepOptions:
    """Pass on the user's npm settings, with the logins for private registries but never the one for npmjs."""
    settings = dict(pair for key, value in _settings(environment) for pair in _without_login(key, value))
    passed = {key: value for key, value in settings.items() if _PASSED_SETTINGS.fullmatch(key)}
    registries = [f"//{url.partition('//')[2]}/" for key, url in passed.items() if key.endswith("registry")]
    logins = {
        key: value
        for key, value in settings.items()
        if key.startswith("//") and "npmjs" not in key
        if any(url.startswith(key.rpartition(":")[0].rstrip("/") + "/") for url in registries)
    }
    variables = {f"npm_config_{key}": value for key, value in (passed | logins).items()}
    variables["npm_config_logs-max"] = "0"  # Those would name the proxy, with its password.
    readable = [passed["cafile"]] if "cafile" in passed else []
    return StepOptions(variables, readable, secrets=list(logins.values()))


def _without_login(key: str, value: str) -> Iterator[tuple[str, str]]:
    """Split a login off a registry's URL, since npm would store the URL in its cache."""
    match = re.fullmatch(r"(https?:)//([^/]*)@(.*)", value) if key.endswith("registry") else None
    yield key, f"{match[1]}//{match[3]}" if match else value
    if match:
        yield f"//{match[3].rstrip('/')}/:_auth", base64.b64encode(unquote(match[2]).encode()).decode()


def _settings(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    given = {
        name[11:].lower().replace("_", "-"): value
        for name, value in environment.items()
        if name.lower().startswith("npm_config_") and not name[11:].startswith("//")
    }
    with suppress(FileNotFoundError):
        file = Path(given.get("userconfig") or Path.home() / ".npmrc")
        for line in file.read_text(encoding="utf-8-sig", errors="replace").splitlines():
            expanded = re.sub(r"\$\{(\w+)\??\}", lambda match: environment.get(match[1], ""), line)
            key, _, value = expanded.partition("=")
            yield key.strip(), re.sub(r"\s+[;#].*", "", value).strip().strip("\"'")
    yield from given.items()
