"""Parse untrusted YAML. Import this module late, since most frontmatter needs no parser."""

from typing import Any

import yaml

from orkas_skills.errors import ManifestError

MAX_NODES = 10_000
MAX_DEPTH = 32

_Loader: type[yaml.BaseLoader] = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def compose(text: str) -> yaml.Node | None:
    """Parse `text` into nodes. Bad syntax raises `yaml.YAMLError`, and a bomb `ManifestError`."""
    _refuse_bombs(text)
    node: yaml.Node | None = yaml.compose(text, _Loader)
    return node


def load_texts(text: str) -> Any:
    """Return the document with every scalar as a string, or None if it is not YAML."""
    try:
        _refuse_bombs(text)
        return yaml.load(text, _Loader)
    except yaml.YAMLError:
        return None


def _refuse_bombs(text: str) -> None:
    """Count the nodes that `text` expands to, without expanding it."""
    nodes = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, nodes))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = nodes - before
        nodes += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if nodes > MAX_NODES:
            raise ManifestError(f"its frontmatter is too large: over {MAX_NODES:,} values, counting aliases")
        if len(opened) > MAX_DEPTH:
            raise ManifestError(f"its frontmatter is nested more than {MAX_DEPTH} deep")
