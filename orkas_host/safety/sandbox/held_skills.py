"""The changes that would bring into use the skills that the guard has held back."""

import stat
from collections.abc import Iterable, Iterator

from orkas_host.safety.guard.new_skills import DEAD_END, NOTICE, SUFFIX
from orkas_host.safety.guard.ownership import is_dependency
from orkas_host.safety.sandbox.comparison import Change, FileState, state_of


def held_skills(paths: Iterable[str]) -> Iterator[Change]:
    """Yield each as a change from the wanted state to the present one. A dependency's are of no use."""
    for path in sorted(each for each in paths if not is_dependency(each)):
        if (present := state_of(path)) is None:
            continue
        if stat.S_ISLNK(present.mode) and present.text.startswith(DEAD_END):
            yield Change(path, FileState(present.text.removeprefix(DEAD_END), present.mode), present)
        elif present.text == NOTICE and (aside := state_of(path + SUFFIX)):
            yield Change(path, FileState(aside.text, present.mode), present)
            yield Change(path + SUFFIX, None, aside)
