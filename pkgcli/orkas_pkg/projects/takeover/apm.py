"""Read microsoft/apm's `apm.yml`, with the commits in its `apm.lock.yaml`."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from orkas_host.base.untyped_json import dict_at
from orkas_host.connectors.importing.config_files import ServerEntry
from orkas_host.projects.manifest import PackageEntry, checked_entry
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.projects.draft import ProjectDraft
from orkas_pkg.projects.fetching import source_of
from orkas_pkg.projects.takeover.claude_plugins import known_markets, plugin_step
from orkas_pkg.projects.takeover.steps import Step, add_package, add_server, refuse, text_of
from orkas_skills.safe_yaml import load_texts

_WITH_HOST = re.compile(r"([\w-]+(?:\.[\w-]+)+/[^/]+/[^/#]+)/([^#]+)(#.*)?")
_SINGLE_FILE = re.compile(r"\.(agent|chatmode|instructions|prompt)\.md(#|$)")


def steps(context: ChangeContext, draft: ProjectDraft, file: str) -> Iterator[Step]:
    if not isinstance(document := load_texts(text_of(draft, file)), dict):
        raise ValueError("it is not valid YAML.")
    commits, markets = _commits(draft), known_markets(context, {})
    for section in (dict_at(document, name) for name in ("dependencies", "devDependencies")):
        for item in _items(section, "apm"):
            fields = {"git": item} if isinstance(item, str) else dict_at(item)
            text = str(
                fields.get("git") or fields.get("path") or f"{fields.get('name')}@{fields.get('marketplace')}"
            )
            is_plugin = re.fullmatch(r"[\w.-]+@[\w.-]+(#.*)?", text)
            yield plugin_step(text, markets) if is_plugin else (text, partial(_add, text, fields, commits))
        for item in _items(section, "mcp"):
            entry = ServerEntry(draft.root / file, str(dict_at(item).get("name", item)), item, draft.root, {})
            if dict_at(item).keys() & {"command", "url"}:
                yield entry.name, partial(add_server, entry)
            else:
                yield (
                    entry.name,
                    partial(refuse, "It is only a name in a registry. Add it with its command or url."),
                )


def _commits(draft: ProjectDraft) -> dict[tuple[str, str], Any]:
    """The lock file goes on to list every deployed file, which may be too many to load."""
    locked = dict_at(load_texts(text_of(draft, "apm.lock.yaml").partition("\ndeployments:")[0]))
    return {
        (str(each.get("repo_url")).lower(), str(each.get("virtual_path", ""))): each.get("resolved_commit")
        for each in map(dict_at, _items(locked, "dependencies"))
    }


def _add(
    text: str, fields: dict[str, Any], commits: Mapping[tuple[str, str], Any], draft: ProjectDraft
) -> ProjectDraft:
    subfolder = str(fields.get("path", "")).strip("/") if "git" in fields else ""
    if _SINGLE_FILE.search(subfolder or text):
        raise ValueError("It is a single prompt or instructions file, and not a skill or a plugin.")
    if found := _WITH_HOST.fullmatch(text):
        text, subfolder = found[1] + (found[3] or ""), found[2]
    ref, skills = str(fields.get("ref", "")) or None, tuple(map(str, _items(fields, "skills")))
    source = source_of(draft.root, entry := checked_entry(PackageEntry(text, ref, subfolder, skills)))
    repo = "/".join(re.split("[/:]", source.shown.removesuffix(".git"))[-2:]).lower()
    return add_package(entry, draft, commit=commits.get((repo, subfolder or source.subfolder)))


def _items(section: dict[str, Any], key: str) -> list[Any]:
    return items if isinstance(items := section.get(key), list) else []
