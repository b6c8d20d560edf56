"""List the files of a project that agents, editors and shells run or obey without asking."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

_IN_FOLDERS = {
    ".agents": "plugins skills",
    ".claude": "agents commands hooks settings.json settings.local.json skills",
    ".codex": "agents config.toml hooks hooks.json prompts rules skills",
    ".cursor": "agents cli.json commands hooks hooks.json mcp.json skills",
    ".gemini": ".env agents commands extensions hooks policies settings.json skills",
    ".github": "hooks skills",
    ".opencode": """
        agent agents command commands opencode.json opencode.jsonc package.json plugin plugins skill skills
        tool tools
    """,
    ".vscode": "mcp.json settings.json tasks.json",
    ".zed": "settings.json tasks.json",
}
FOLDERS = {folder: tuple(names.split()) for folder, names in _IN_FOLDERS.items()}
FILES = (".envrc", ".mcp.json", "opencode.json", "opencode.jsonc", "orkas-lock.json", "orkas.toml")
ALL = (*FILES, *(f"{folder}/{name}" for folder, names in FOLDERS.items() for name in names))

_SAMPLE_SUFFIXES = (".example", ".sample", ".template")


def matches(names: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the range of each guarded name in a path's case-folded parts.

    A match of a folder such as `.claude` itself has an empty range.
    """
    for index, name in enumerate(names):
        if name in FOLDERS:
            if index + 1 == len(names):
                yield index, index
            elif _is_one_of(names[index + 1], FOLDERS[name]):
                yield index, index + 2
        elif _is_one_of(name, FILES):
            yield index, index + 1


def _is_one_of(name: str, guarded: tuple[str, ...]) -> bool:
    """Match a guarded name. `.mcp.json.tmp` matches too, since the user's editor is about to rename it."""
    if not name.startswith(guarded) or name.endswith(_SAMPLE_SUFFIXES):
        return False
    return any(name == each or name.startswith(f"{each}.") for each in guarded)
