"""What checkpoints add to a call, in a small workspace and in one of 50,000 files."""

import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from orkas_host.agent.checkpointing import open_workspace
from orkas_host.api import Folders
from orkas_host.conversations.checkpoints.recording import ChangeRecorder

FILE_BYTES = 4000
FILES_PER_FOLDER = 20
ROUNDS = 9


def measure(root: Path, files: int) -> None:
    folders, workspace = Folders.under(root / "orkas"), root / "work"
    for number in range(files):
        folder = workspace / f"{number // 1000}/{number // FILES_PER_FOLDER}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_bytes(os.urandom(FILE_BYTES))
    environment = {"HOME": str(root / "home"), "PATH": os.defpath}

    def call(turn: str, file: str = "") -> float:
        start = time.perf_counter()
        recorder = ChangeRecorder(
            folders, partial(open_workspace, folders, str(workspace), environment), turn, file
        )
        recorder.start("conversation")
        (workspace / "0/0/0").write_bytes(os.urandom(FILE_BYTES))
        recorder.finish()
        return 1000 * (time.perf_counter() - start)

    def size() -> float:
        return (folders.checkpoints / "checkpoints.db").stat().st_size / (1 << 20)

    first, first_size = call("first"), size()
    later = statistics.median(call(f"shell {turn}") for turn in range(ROUNDS))
    edit = statistics.median(call(f"edit {turn}", "0/0/0") for turn in range(ROUNDS))
    print(
        f"{files:,} files: first turn {first:.0f} ms, later turn {later:.0f} ms, file tool {edit:.0f} ms; "
        f"{first_size:.1f} MiB, and {size():.1f} after {2 * ROUNDS} more turns"
    )


if __name__ == "__main__":
    for files in (200, 50_000):
        with tempfile.TemporaryDirectory() as root:
            measure(Path(root).resolve(), files)
