"""Describe a package's dependencies, for the user to agree to."""

from collections.abc import Iterator, Sequence

from orkas_host.packages.records import Declaration


def describe_declarations(declarations: Sequence[Declaration]) -> Iterator[str]:
    for declaration in declarations:
        tool = {"python": f"Python {declaration.python}".strip(), "node": "npm"}[declaration.ecosystem]
        if not (declaration.file or declaration.requirements):
            yield f"  chosen with --python: {tool}"
            continue
        lines = ", ".join(declaration.requirements) or "none listed"
        yield f"  {declaration.file or 'added with --add'} ({tool}): {lines}"
        yield from (f"    runs {step}" for step in declaration.steps)
