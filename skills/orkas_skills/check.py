"""Validate a skill strictly against the Agent Skills specification. Loading is far more forgiving."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import yaml

from orkas_skills import frontmatter, manifest, safe_yaml
from orkas_skills.errors import ManifestError
from orkas_skills.names import MAX_NAME, normalise

MAX_DESCRIPTION = 1024

_TEXT_LIMITS = {
    "name": MAX_NAME,
    "description": MAX_DESCRIPTION,
    "compatibility": 500,
    "license": frontmatter.MAX_FRONTMATTER,
    "allowed-tools": frontmatter.MAX_FRONTMATTER,
}
_NOT_TEXT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|true|false|null|~", re.IGNORECASE)


def violations(file: Path, folder_name: str) -> list[str]:
    """Return each way in which the manifest at `file` departs from the specification."""
    found = [] if file.name == manifest.FILE_NAME else [f"the file must be named {manifest.FILE_NAME}"]
    try:
        text = manifest.read_text(file)
        if not re.match(r"--- *\n", text):
            return [*found, "the file must start with frontmatter between two `---` lines"]
        block, _ = frontmatter.split(text)
        return [*found, *_check_document(safe_yaml.compose(block), block, folder_name)]
    except ManifestError as error:
        return [*found, str(error)]
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 2}" if error.problem_mark else ""
        return [*found, f"the frontmatter is not valid YAML{line} ({error.problem}); try quoting the value"]
    except yaml.YAMLError as error:
        return [*found, f"the frontmatter is not valid YAML: {error}"]


def _check_document(root: yaml.Node | None, block: str, folder_name: str) -> Iterator[str]:
    if not isinstance(root, yaml.MappingNode):
        yield "the frontmatter must be `key: value` fields"
        return
    fields: dict[str, yaml.Node] = {str(key.value): value for key, value in root.value}
    repeats = Counter(str(key.value) for key, _ in root.value)
    yield from (f"`{key}` is given twice" for key, times in repeats.items() if times > 1)
    yield from (f"`{key}` is required" for key in ("name", "description") if key not in fields)
    for key, node in fields.items():
        if key in _TEXT_LIMITS:
            yield from _check_text(key, node, block)
        elif key == "metadata":
            yield from _check_metadata(node)
        else:
            yield f"`{key}` is not in the specification; other fields belong under `metadata`"
    yield from _check_name(fields, folder_name)


def _check_text(key: str, node: yaml.Node, block: str) -> Iterator[str]:
    if not _is_text(node):
        yield f"`{key}` must be text; put it in quotes"
    elif not node.value.strip():
        yield f"`{key}` is empty"
    elif len(node.value) > _TEXT_LIMITS[key]:
        yield f"`{key}` has {len(node.value):,} characters; the limit is {_TEXT_LIMITS[key]:,}"
    elif re.match(r" +#\S", block[node.end_mark.index :]):
        yield f"YAML ends `{key}` at its `#`; put it in quotes"


def _check_metadata(node: yaml.Node) -> Iterator[str]:
    if not isinstance(node, yaml.MappingNode):
        yield "`metadata` must map names to text"
        return
    for key, value in node.value:
        if not _is_text(value):
            yield f"`metadata.{key.value}` must be text; put it in quotes"


def _check_name(fields: Mapping[str, yaml.Node], folder_name: str) -> Iterator[str]:
    node = fields.get("name")
    if not isinstance(node, yaml.ScalarNode) or not 0 < len(node.value) <= MAX_NAME:
        return
    name = unicodedata.normalize("NFKC", node.value)
    if name != normalise(name):
        yield f"`name` takes lower-case letters, digits and single hyphens, as in {normalise(name)!r}"
    if name != unicodedata.normalize("NFKC", folder_name):
        yield f"`name` is {name!r}, but must match the folder, {folder_name!r}"


def _is_text(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and bool(node.style or not _NOT_TEXT.fullmatch(node.value))
