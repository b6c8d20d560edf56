"""Enforce a child's limits on memory, processes and temp files. The kernel has none for a whole tree."""

import sys
import time

from orkas_host.safety.process.keeper import descendants, os

MIN_PAUSE_SECONDS = 0.1
PAUSE_PER_WORK = 30
"""Each check is followed by a pause this many times as long."""
CLOCK_TICK_SECONDS = 0.02
MAX_RESERVE = 1 << 30
THREADS_PER_PROCESS = 4

MEMORY, PROCESSES, TEMP, DISK = "memory", "processes", "temp", "disk"

_PAGE = os.sysconf("SC_PAGE_SIZE")


class LimitWatcher:
    def __init__(self, memory: int, processes: int, temp_bytes: int, folders: list[str]) -> None:
        """`folders` are the child's temp folder, and then its caches."""
        self._memory = memory
        self._processes = processes
        self._temp_bytes = temp_bytes
        self._folders = folders
        self._due_at = time.monotonic() + MIN_PAUSE_SECONDS
        self._free_at_last_walk = free_and_reserve(folders[0])[0]
        self._walked_at = time.time()
        self._headroom = 0

    @property
    def pause(self) -> float:
        return max(self._due_at - time.monotonic(), 0)

    def exceeded(self) -> str | None:
        if (began := time.monotonic()) < self._due_at:
            return None
        found = self._exceeded_by_processes() or self.exceeded_on_disk()
        now = time.monotonic()
        self._due_at = now + min(max(MIN_PAUSE_SECONDS, (now - began) * PAUSE_PER_WORK), 2)
        return found

    def exceeded_on_disk(self) -> str | None:
        """Return the disk limit that is exceeded. The folders are walked only after enough space is lost."""
        free, reserve = free_and_reserve(self._folders[0])
        self._free_at_last_walk = max(self._free_at_last_walk, free)
        if (lost := self._free_at_last_walk - free) <= (0 if free < reserve else self._headroom):
            return None
        since, self._walked_at, self._free_at_last_walk = self._walked_at, time.time(), free
        if (used := disk_usage(self._folders[0])) > self._temp_bytes:
            return TEMP
        self._headroom = (self._temp_bytes - used) // 2
        if free >= reserve or used + sum(map(disk_usage, self._folders[1:])) <= reserve:
            return None
        written = sum(disk_usage(folder, since - CLOCK_TICK_SECONDS) for folder in self._folders)
        return DISK if 2 * written >= lost else None  # Otherwise something else has filled it.

    def _exceeded_by_processes(self) -> str | None:
        if sys.platform != "linux":
            return None
        if len(pids := descendants.descendants()) > self._processes:
            return PROCESSES
        budget = self._memory - _memory_in_dev()
        # Forked processes share pages, which only the slower count sees.
        is_over = sum(map(_resident_bytes, pids)) > budget and sum(map(_proportional_bytes, pids)) > budget
        return MEMORY if is_over else None


def raise_oom_score() -> None:
    """Make the kernel end the child, and not the user's programs, if memory runs out between two checks."""
    try:
        with open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
            file.write(b"500")
    except OSError:
        pass


def cap_tasks(processes: int) -> None:
    """Set RLIMIT_NPROC, since a fork bomb outruns the checks. It counts all of the user's threads."""
    import resource

    running = sum(int(field.partition(b"/")[2]) for field in _read_proc_file("loadavg").split()[3:4])
    soft, hard = resource.getrlimit(resource.RLIMIT_NPROC)
    if running and _lower_limit(cap := running + THREADS_PER_PROCESS * max(processes, 1000), soft) == cap:
        resource.setrlimit(resource.RLIMIT_NPROC, (cap, _lower_limit(cap, hard)))


def inherit(nice: int, resource_limits: list[tuple[int, int, int]]) -> None:
    """Take the caller's nice value and resource limits, as far as this process may."""
    import resource

    for which, soft, hard in resource_limits:
        hard = _lower_limit(hard, resource.getrlimit(which)[1])
        try:
            resource.setrlimit(which, (_lower_limit(soft, hard), hard))
        except (OSError, ValueError):
            continue
    if (increment := nice - os.nice(0)) > 0:
        os.nice(increment)


def _lower_limit(limit: int, other: int) -> int:
    """Return the lower of two limits. A negative limit is infinite."""
    return other if limit < 0 or 0 <= other < limit else limit


def free_and_reserve(folder: str) -> tuple[int, int]:
    """Return the bytes that are free on a folder's disk, and how many scripts must leave free."""
    try:
        disk = os.statvfs(folder)
    except OSError:
        return MAX_RESERVE, 0
    return disk.f_bavail * disk.f_frsize, min(disk.f_blocks * disk.f_frsize // 20, MAX_RESERVE)


def disk_usage(top: str, changed_since: float = 0) -> int:
    size, folders = 0, [top]
    while folders:
        try:
            for entry in os.scandir(folders.pop()):
                if (status := entry.stat(follow_symlinks=False)).st_ctime >= changed_since:
                    size += status.st_blocks * 512
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
        except OSError:
            continue
    return size


def _memory_in_dev() -> int:
    """Return the memory used by /dev and /dev/shm, which are the child's own under bubblewrap."""
    disk = os.statvfs("/dev")
    return (disk.f_blocks - disk.f_bfree) * disk.f_frsize if os.getpid() == 1 else 0


def _resident_bytes(pid: int) -> int:
    return sum(int(pages) for pages in _read_proc_file(f"{pid}/statm").split()[1:2]) * _PAGE


def _proportional_bytes(pid: int) -> int:
    lines = (line.split() for line in _read_proc_file(f"{pid}/smaps_rollup").splitlines())
    counted = [int(words[1]) << 10 for words in lines if words[0] in (b"Pss_Anon:", b"Pss_Shmem:")]
    return sum(counted) if counted else _resident_bytes(pid)


def _read_proc_file(name: str) -> bytes:
    try:
        with open(f"/proc/{name}", "rb", buffering=0) as file:
            return file.read(4096)
    except OSError:
        return b""
