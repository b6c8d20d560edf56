"""The registry's two locks. Who needs both takes the package's first."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_skills.names import normalise


@contextmanager
def changing_package(folders: Folders, name: str, waiting: Callable[[str], None] | None) -> Iterator[None]:
    """Held for a whole build. Without `waiting` to tell, one that is taken raises `BlockingIOError`."""
    path = folders.locks / f"package-{normalise(name)}"
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(path, wait=False))
        except BlockingIOError:
            if waiting is None:
                raise
            waiting(f"Waiting for another command that is changing {name}")
            stack.enter_context(locked(path))
        yield


def changing_shims(folders: Folders) -> AbstractContextManager[None]:
    """Held from choosing a shim's name until the record has it."""
    return locked(folders.locks / "shims")
