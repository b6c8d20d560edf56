"""The variables by which a process and its `python3` and `node` use a package's environment."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from orkas_skills.runtime import Runtime

_NODE_HOOK = Path(__file__).resolve().with_name("built_modules.cjs")


def package_variables(
    runtime: Runtime, virtualenv: Path | None, environment: Mapping[str, str]
) -> dict[str, str]:
    variables, first = {}, []
    if virtualenv:
        variables["VIRTUAL_ENV"] = str(virtualenv)
        first.append(virtualenv / "bin")
    if runtime.commands:
        first.append(runtime.launchers)
    if copy := runtime.built_copy:
        modules = [copy / "node_modules", copy.parent / "node_modules"]
        first += [folder / ".bin" for folder in modules]
        variables |= {
            "NODE_OPTIONS": f"--require {json.dumps(str(_NODE_HOOK), ensure_ascii=False)}",
            "NODE_PATH": os.pathsep.join(map(str, modules)),
            "ORKAS_TREE": os.path.realpath(runtime.tree),
            "ORKAS_BUILT_COPY": str(copy),
        }
    if first:
        variables["PATH"] = os.pathsep.join([*map(str, first), environment.get("PATH", os.defpath)])
    return variables
