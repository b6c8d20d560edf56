"""Offer names for the shell's tab completion."""

import re
from collections.abc import Callable, Iterable

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders

# Bash expands what it is offered, and a skill's name is a stranger's text.
_SAFE_NAME = re.compile(r"[\w.:@-]+")

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def name_completer(names: Callable[[Folders], Iterable[str]]) -> Completer:
    def complete(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
        try:
            known = sorted(names(Folders.for_user()))
        except (OrkasError, OSError):
            return []
        return [name for name in known if name.startswith(typed) and _SAFE_NAME.fullmatch(name)]

    return complete
