"""What the user is shown before a package's dependencies are installed."""

from collections.abc import Iterator, Sequence

from orkas_host.packages.records import Declaration


def describe(declarations: Sequence[Declaration]) -> Iterator[str]:
    for each in declarations:
        tool = {"python": f"Python {each.python}".strip(), "node": "npm"}[each.ecosystem]
        lines = ", ".join(each.requirements) or "none listed"
        yield f"  {each.file or 'added with --add'} ({tool}): {lines}"
        yield from (f"    runs {step}" for step in each.steps)
