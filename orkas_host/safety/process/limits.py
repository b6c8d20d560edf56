"""The bounds on a script's memory, processes and temp files, and what is said when one is reached."""

from collections.abc import Sequence
from dataclasses import dataclass

from orkas_host.base.folders import Folders
from orkas_host.base.settings import MEMORY_LIMIT, PROCESS_LIMIT, TEMP_LIMIT, Setting
from orkas_host.safety.process.keeper.limits import DISK, MEMORY, PROCESSES, TEMP


@dataclass(frozen=True)
class ResourceLimits:
    memory: int
    processes: int
    temp_bytes: int
    folders: Sequence[str]
    """These are the child's temp folder, and then its caches."""

    @classmethod
    def of(cls, folders: Folders, private: Sequence[str]) -> "ResourceLimits":
        memory, processes, temp = (each.read(folders) for each in (MEMORY_LIMIT, PROCESS_LIMIT, TEMP_LIMIT))
        return cls(memory << 20, processes, temp << 20, [*private])

    def explain(self, exceeded: str) -> str:
        return {
            MEMORY: f"it used over {self.memory >> 20:,} MiB of memory {_setting(MEMORY_LIMIT)}",
            PROCESSES: f"it had over {self.processes:,} processes {_setting(PROCESS_LIMIT)}",
            TEMP: f"its temp files took over {self.temp_bytes >> 20:,} MiB {_setting(TEMP_LIMIT)}",
            DISK: "its temp files and caches were filling the disk",
        }[exceeded]


def _setting(setting: Setting[int]) -> str:
    return f"(the setting {setting.key})"
