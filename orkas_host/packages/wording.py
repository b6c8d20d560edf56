"""What the user is shown before a package's dependencies are installed."""

from collections.abc import Iterator, Sequence

from orkas_host.packages.records import Declaration
from orkas_host.safety.confinement.cell import UNCONFINED, Backend

_CONFINED = (
    "Their own dependencies come with them. Install scripts and builds run confined: they get the network, "
    "and none of your files."
)
_UNCONFINED = (
    "Nothing would confine their install scripts and builds (`orkas doctor` says why), so those would "
    "have all your rights."
)


def describe(declarations: Sequence[Declaration]) -> Iterator[str]:
    for each in declarations:
        tool = {"python": f"Python {each.python}".strip(), "node": "npm"}[each.ecosystem]
        lines = ", ".join(each.requirements) or "none listed"
        yield f"  {each.file or 'added with --add'} ({tool}): {lines}"
        yield from (f"    runs {step}" for step in each.steps)


def on_builds(backend: Backend) -> str:
    return _UNCONFINED if backend is UNCONFINED else _CONFINED
