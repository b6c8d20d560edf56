"""The variables by which a process and its `python3` and `node` use a package's environment."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from orkas_skills.runtime import Runtime

_NODE_HOOK = Path(__file__).resolve().with_name("built_modules.cjs")
_DOWNLOADS = ("CYPRESS_CACHE_FOLDER", "PLAYWRIGHT_BROWSERS_PATH", "PUPPETEER_CACHE_DIR")


def download_variables(environment: Path) -> dict[str, str]:
    """Return the variables that keep an install step's downloads in its environment, for the code to find."""
    return {name: str(environment / "downloads" / name.partition("_")[0].lower()) for name in _DOWNLOADS}


def package_variables(
    runtime: Runtime, virtualenv: Path | None, environment: Mapping[str, str]
) -> dict[str, str]:
    variables, first = {}, []
    if virtualenv:
        variables["VIRTUAL_ENV"] = str(virtualenv)
        first.append(virtualenv / "bin")
    if runtime.commands:
        first.append(runtime.launchers)
    if modules := [each for each in runtime.node_modules if runtime.built_copy or each.exists()]:
        first += [folder / ".bin" for folder in modules]
        variables["NODE_OPTIONS"] = f"--require {json.dumps(str(_NODE_HOOK), ensure_ascii=False)}"
        variables["NODE_PATH"] = os.pathsep.join(map(str, modules))
    if runtime.built_copy:
        variables["ORKAS_TREE"] = os.path.realpath(runtime.tree)
        variables["ORKAS_BUILT_COPY"] = str(runtime.built_copy)
    for built in filter(None, (runtime.environment, runtime.skill_environment)):
        variables |= {name: path for name, path in download_variables(built).items() if os.path.isdir(path)}
    if first:
        variables["PATH"] = os.pathsep.join([*map(str, first), environment.get("PATH", os.defpath)])
    return variables
