"""Build the command by which an agent starts this installation's bridge."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Mapping

from orkas_bridge.names import FILE_VARIABLE, PROGRAM
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.settings import (
    APPROVAL_SECONDS,
    CONNECTOR_CALL_SECONDS,
    CONNECTOR_START_SECONDS,
    SCRIPT_SECONDS,
)
from orkas_host.external_agents.protocol import BridgeCommand
from orkas_host.tools.signatures import BRIDGE_SIGNATURES, HAND_BACK

MIN_SECONDS = 3600

_FOLDER_VARIABLES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


def for_one_run(folders: Folders, bridge_file: str) -> BridgeCommand:
    return _bridge(folders, (), {FILE_VARIABLE: bridge_file})


def for_config(folders: Folders, agent: str) -> BridgeCommand:
    """Return the command for an agent's config. It names our folders, since agents drop most variables."""
    moved = {name: os.environ[name] for name in _FOLDER_VARIABLES if os.environ.get(name)}
    variables = {"ORKAS_HOME": str(folders.data.parent)} if os.environ.get("ORKAS_HOME") else moved
    return _bridge(folders, ("--agent", agent), variables)


def program_path() -> str:
    """Return the bridge's full path, for agents with a short PATH. Prefer a link that outlasts upgrades."""
    beside_orkas = [os.path.dirname(os.path.realpath(sys.argv[0]))] if os.path.isabs(sys.argv[0]) else []
    folders = [*beside_orkas, sysconfig.get_path("scripts")]
    own, on_path = shutil.which(PROGRAM, path=os.pathsep.join(folders)), shutil.which(PROGRAM)
    if not (found := on_path if on_path and (own is None or os.path.samefile(own, on_path)) else own):
        raise OrkasError("no_bridge", f"{PROGRAM} is not installed beside orkas. Install orkas-host again.")
    return os.path.abspath(found)


def _bridge(folders: Folders, arguments: tuple[str, ...], variables: Mapping[str, str]) -> BridgeCommand:
    connector_seconds = CONNECTOR_START_SECONDS.read(folders) + CONNECTOR_CALL_SECONDS.read(folders)
    longest = max(SCRIPT_SECONDS.read(folders), connector_seconds)
    seconds = max(round(APPROVAL_SECONDS.read(folders) + longest) + 60, MIN_SECONDS)
    tools = tuple(signature.name for signature in (*BRIDGE_SIGNATURES, HAND_BACK))
    return BridgeCommand(program_path(), arguments, variables, tools, seconds)
