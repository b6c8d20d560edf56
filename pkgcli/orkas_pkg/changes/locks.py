"""Code that needs several of these locks takes the projects' first, then the package's, then the shims'."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_skills.names import normalise


@contextmanager
def package_lock(folders: Folders, name: str, on_wait: Callable[[str], None] | None) -> Iterator[None]:
    """Lock a package for a whole change. Without `on_wait`, a busy lock raises `BlockingIOError`."""
    path = folders.locks / f"package-{normalise(name)}"
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(path, wait=False))
        except BlockingIOError:
            if on_wait is None:
                raise
            on_wait(f"Waiting for another command that is changing {name}")
            stack.enter_context(locked(path))
        yield


def shims_lock(folders: Folders) -> AbstractContextManager[None]:
    """Lock the shims, from choosing a shim's name until the record has it."""
    return locked(folders.locks / "shims")


def projects_lock(folders: Folders) -> AbstractContextManager[None]:
    """Lock what projects share, from storing a package until a project's record names it."""
    return locked(folders.locks / "projects")
