"""How agents are told to start this installation's bridge."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Mapping

from orkas_bridge.relay import FILE_VARIABLE, PROGRAM
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.settings import (
    APPROVAL_SECONDS,
    SCRIPT_SECONDS,
    SERVER_CALL_SECONDS,
    SERVER_START_SECONDS,
)
from orkas_host.external_agents.protocol import BridgeCommand
from orkas_host.tools.signatures import HAND_BACK, SIGNATURES

MIN_SECONDS = 3600

_FOLDERS = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


def for_one_run(folders: Folders, bridge_file: str) -> BridgeCommand:
    return _bridge(folders, (), {FILE_VARIABLE: bridge_file})


def for_good(folders: Folders, agent: str) -> BridgeCommand:
    """With what says where the host's folders are, since some agents pass on almost no variables."""
    moved = {name: os.environ[name] for name in _FOLDERS if os.environ.get(name)}
    places = {"ORKAS_HOME": str(folders.data.parent)} if os.environ.get("ORKAS_HOME") else moved
    return _bridge(folders, ("--agent", agent), places)


def program() -> str:
    """In full, since a desktop's agents have a short PATH, and by the link that outlasts an upgrade."""
    started = [os.path.dirname(os.path.realpath(sys.argv[0]))] * os.path.isabs(sys.argv[0])
    places = [*started, sysconfig.get_path("scripts")]
    own, on_path = shutil.which(PROGRAM, path=os.pathsep.join(places)), shutil.which(PROGRAM)
    if not (found := on_path if on_path and (own is None or os.path.samefile(own, on_path)) else own):
        raise OrkasError("no_bridge", f"{PROGRAM} is not installed beside orkas. Install orkas-host again.")
    return os.path.abspath(found)


def _bridge(folders: Folders, arguments: tuple[str, ...], variables: Mapping[str, str]) -> BridgeCommand:
    longest = max(
        SCRIPT_SECONDS.read(folders), SERVER_START_SECONDS.read(folders) + SERVER_CALL_SECONDS.read(folders)
    )
    seconds = max(round(APPROVAL_SECONDS.read(folders) + longest) + 60, MIN_SECONDS)
    return BridgeCommand(
        program(), arguments, variables, tuple(each.name for each in (*SIGNATURES, HAND_BACK)), seconds
    )
