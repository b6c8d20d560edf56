"""Hold what every step of a command needs."""

from dataclasses import dataclass, field

from orkas_host.base.folders import Folders
from orkas_host.base.progress import ProgressDisplay


@dataclass(frozen=True)
class ChangeContext:
    """This holds one command's name, consent options and progress display."""

    folders: Folders
    action: str
    """This names the command, such as `pkg update`."""
    yes: bool = False
    no_deps: bool = False
    progress: ProgressDisplay = field(default_factory=ProgressDisplay)
