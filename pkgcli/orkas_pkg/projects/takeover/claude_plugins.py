"""Read Claude Code's `enabledPlugins`."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from orkas_host.base import jsonc
from orkas_host.base.agent_paths import AGENT_PATHS, expand
from orkas_host.base.untyped_json import dict_at
from orkas_host.projects.manifest import PackageEntry
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.markets.store import Markets
from orkas_pkg.projects.draft import ProjectDraft
from orkas_pkg.projects.takeover.steps import Step, add_package, refuse, text_of

_ANTHROPICS = {
    "claude-plugins-official": "anthropics/claude-plugins-official",
    "claude-code-plugins": "anthropics/claude-code",
}


def steps(context: ChangeContext, draft: ProjectDraft, file: str) -> Iterator[Step]:
    settings = jsonc.parse(text_of(draft, file))
    markets = known_markets(context, dict_at(settings, "extraKnownMarketplaces"))
    yield from (
        plugin_step(id, markets) for id, is_on in dict_at(settings, "enabledPlugins").items() if is_on
    )


def plugin_step(id: str, markets: Mapping[str, PackageEntry]) -> Step:
    plugin, _, market = id.partition("#")[0].partition("@")
    if market not in markets:
        return id, partial(refuse, "Nothing says where its marketplace is. Add that with `orkas market add`.")
    return id, partial(add_package, replace(markets[market], plugin=plugin))


def known_markets(context: ChangeContext, of_project: dict[str, Any]) -> dict[str, PackageEntry]:
    """Return the project's marketplaces, the user's, here and in Claude Code, and Anthropic's."""
    markets = {name: PackageEntry(source) for name, source in _ANTHROPICS.items()}
    markets |= {each.name: PackageEntry(each.source, each.ref) for each in Markets(context).read_all()[0]}
    for name, value in (_claudes_markets() | of_project).items():
        where = dict_at(value, "source")
        if source := str(where.get("repo") or where.get("url") or where.get("path") or ""):
            is_relative = where.get("source") == "directory" and not source.startswith((".", "/", "~"))
            markets[name] = PackageEntry(f"./{source}" if is_relative else source, where.get("ref"))
    return markets


def _claudes_markets() -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return dict_at(json.loads(expand(AGENT_PATHS["claude"].marketplaces, os.environ).read_bytes()))
    return {}
