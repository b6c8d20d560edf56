"""Store and search the marketplaces that the user has added. Only each one's plugin list is stored."""

import json
import posixpath
import re
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from orkas_host.base.atomic import staging_folder
from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.locks import locked
from orkas_host.base.names import is_name, name_from
from orkas_host.base.stored import read_stored, write_stored
from orkas_host.base.text import did_you_mean
from orkas_host.base.typed_json import parse_as
from orkas_host.safety.permissions.callers import caller
from orkas_host.safety.permissions.runs import USER
from orkas_pkg.backup import set_aside
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.markets.listing import Market, MarketPlugin, read_market
from orkas_pkg.plugins.formats import MARKETPLACES
from orkas_pkg.releases import InstallSpec
from orkas_pkg.sources.opening import open_snapshot
from orkas_pkg.sources.parse import parse
from orkas_pkg.sources.source import Source
from orkas_skills.skill import SkillProblem

FORMAT = 1
MAX_BYTES = 16 << 20


class Markets:
    def __init__(self, context: ChangeContext) -> None:
        self._context = context
        self._folders = context.folders
        self._latest = cache(self._fetch_again)

    def names(self) -> list[str]:
        return sorted(file.stem for file in self._folders.markets.glob("*.json") if is_name(file.stem))

    def get(self, name: str) -> Market:
        if name not in self.names():
            hint = did_you_mean(name, self.names(), "See `orkas market list`.")
            raise OrkasError("unknown_market", f"There is no marketplace {name!r}. {hint}")
        advice = f"`orkas market remove {name}` sets it aside, and you can then add it again."
        return read_stored(self._file(name), FORMAT, partial(parse_as, Market), advice)

    def read_all(self) -> tuple[list[Market], list[SkillProblem]]:
        markets, problems = [], []
        for name in self.names():
            try:
                markets.append(self.get(name))
            except (OrkasError, OSError) as error:
                problems.append(SkillProblem(self._file(name), describe_error(error)))
        return markets, problems

    def add(self, source: Source, ref: str | None, name: str | None) -> Market:
        """Adding the same source again refreshes its list."""
        if name is not None and not is_name(name):
            message = f"{name!r} cannot name a marketplace. Use letters, digits, '.', '_' and '-'."
            raise OrkasError("bad_name", message)
        market = self.fetch(source, source.chosen_ref(ref or source.skill))  # Here `@` names a ref.
        market = replace(market, name=name or name_from(market.name) or source.package_names("")[0])
        old = self.get(market.name) if market.name in self.names() else None
        if not (old and source.is_same_as(old.source) and old.ref == market.ref):
            at = f" at {market.ref}" if market.ref else ""
            self._approve(market.name, f"Take the marketplace {market.name} from {market.source}{at}?")
        with locked(self._folders.locks / "markets"):
            holder = next((each for each in self.names() if each.lower() == market.name.lower()), None)
            if holder and (holder != market.name or not source.is_same_as(self.get(holder).source)):
                problem = f"The marketplace {holder} is from {self.get(holder).source}."
                raise OrkasError("name_taken", f"{problem} Name this one with --name.")
            write_stored(self._file(market.name), FORMAT, asdict(market))
        return market

    def remove(self, name: str) -> Path | None:
        """Remove a marketplace. If its file is damaged, back that up, and return where."""
        if name in self.names():
            self._approve(name, f"Remove the marketplace {name}?")
        with locked(self._folders.locks / "markets"):
            try:
                self.get(name)
            except OrkasError as error:
                if error.code == "unknown_market":
                    raise
                return set_aside(self._folders, name, self._file(name))
            self._file(name).unlink()
        return None

    def find(self, reference: str) -> tuple[Market, MarketPlugin]:
        """Look up `PLUGIN` or `PLUGIN@MARKETPLACE`."""
        name, _, market_name = reference.partition("@")
        markets = [self.get(each) for each in ([market_name] if market_name else self.names())]
        found = [(market, plugin) for market in markets if (plugin := market.plugin(name))]
        if len(found) > 1:
            ids = " or ".join(f"{plugin.name}@{market.name}" for market, plugin in found)
            raise OrkasError("ambiguous", f"Several marketplaces have {name}. Give {ids}.")
        if not found:
            raise _no_plugin(name, markets)
        return found[0]

    def search(self, query: str) -> list[tuple[Market, MarketPlugin]]:
        """Rank plugins by how many of the words each has, and then by whether its name has them."""
        words = re.findall(r"\w+", query.casefold())

        def score(found: tuple[Market, MarketPlugin]) -> tuple[int, bool, int]:
            name = found[1].name.casefold()
            text = " ".join([name, found[1].description, *found[1].keywords]).casefold()
            held = [word for word in words if re.search(rf"\b{word}" if word.isascii() else word, text)]
            return len(held), name == "-".join(words), sum(word in name for word in held)

        everything = [(market, plugin) for market in map(self.get, self.names()) for plugin in market.plugins]
        return sorted((each for each in everything if score(each)[0] or not words), key=score, reverse=True)

    def latest_spec(self, plugin_id: str) -> InstallSpec | None:
        """Return what the marketplace lists now, or None if the user has removed the marketplace."""
        name, _, market_name = plugin_id.partition("@")
        if market_name not in self.names():
            return None
        market = self._latest(market_name)
        return market.spec_for(plugin_in(market, name))

    def declared_parts(self, plugin_id: str) -> dict[str, Any]:
        """Return the parts that the plugin's entry declares, if its marketplace still lists it."""
        with suppress(OrkasError):
            return dict(json.loads(self.find(plugin_id)[1].carries))
        return {}

    def _approve(self, name: str, question: str) -> None:
        """A marketplace decides what the user's next install or update brings, so an agent must ask."""
        from orkas_pkg.changes import consent  # Slow to import.

        if caller(self._folders) != USER:
            consent.ask(self._context, name, question)

    def _fetch_again(self, name: str) -> Market:
        stored = self.get(name)
        return replace(self.fetch(parse(stored.source), stored.ref), name=name)

    def fetch(self, source: Source, ref: str | None) -> Market:
        with (
            staging_folder(self._folders) as work,
            open_snapshot(source, ref, work, self._context.progress) as snapshot,
        ):
            folder = source.subfolder or snapshot.subfolder
            files = {each.path: each for each in snapshot.entries if each.kind in ("file", "executable")}
            entry = next((files[path] for path in MARKETPLACES if path in files), None)
            if entry is None or folder not in ("", *map(posixpath.dirname, MARKETPLACES)):
                problem = f"{source.shown} {folder}".strip() + f" has no file {' or '.join(MARKETPLACES)}."
                raise OrkasError("bad_market", f"{problem} For a plain repo, use `orkas pkg install`.")
            if len(data := b"".join(entry.content())) > MAX_BYTES:
                raise OrkasError("too_large", f"{entry.path} is over the limit of {MAX_BYTES >> 20} MiB.")
            return read_market(data, source, snapshot.ref, snapshot.commit)

    def _file(self, name: str) -> Path:
        return self._folders.markets / f"{name}.json"


def plugin_in(market: Market, name: str) -> MarketPlugin:
    if (plugin := market.plugin(name)) is None:
        raise _no_plugin(name, [market])
    return plugin


def _no_plugin(name: str, markets: list[Market]) -> OrkasError:
    for omission in (omission for market in markets for omission in market.left_out if omission.path == name):
        return OrkasError("unknown_plugin", f"The plugin {name} cannot be installed: {omission.reason}.")
    known = (plugin.name for market in markets for plugin in market.plugins)
    hint = did_you_mean(name, known, "See `orkas market search`.")
    hint = hint if markets else "First add one: orkas market add owner/repo"
    return OrkasError("unknown_plugin", f"No marketplace lists a plugin {name!r}. {hint}")
