"""Changing secrets. Only the user can."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from orkas_host.base.errors import OrkasError
from orkas_host.base.names import CUSTOM
from orkas_host.base.secret_table import MIN_LENGTH, MIN_TOKEN_LENGTH
from orkas_host.base.text import did_you_mean
from orkas_host.connectors import placeholders
from orkas_host.connectors.store import Connectors, StoredConnector
from orkas_host.packages.registry import Registry
from orkas_host.packages.secrets import PackageSecrets, check_variable
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.secret_detection import is_everyday

MAX_SECRET = 100_000
"""Linux starts no program with a variable of over 128 KiB."""


class Secrets:
    """A package's secrets are variables. A connector's fill its placeholders."""

    def __init__(self, connectors: Connectors) -> None:
        self._connectors = connectors
        self._folders = connectors.folders
        self._of_packages = PackageSecrets(connectors.folders, connectors.vault)

    def all(self) -> list[tuple[str, str]]:
        """Each owner with a name."""
        of_connectors = [(each.id, name) for each in self._connectors.all() for name in each.values]
        return [*self._of_packages.all(), *of_connectors]

    def set(self, given: str, name: str, read_value: Callable[[], str]) -> tuple[str, list[str]]:
        """Store a secret, which is read after all other checks. Return its owner and any masking warnings."""
        require_user(self._folders, "set a secret")
        owner = self._resolve_owner(given, name)
        check_secret(value := read_value())
        if self._takes(owner, name):
            self._store(owner, name, value)
        else:
            self._of_packages.set(Registry(self._folders).get(owner), name, value)
        return owner, masking_warnings(name, value)

    def _resolve_owner(self, given: str, name: str) -> str:
        if given in Registry(self._folders).names() and not self._takes(given, name):
            check_variable(name)
            return given
        try:
            id = self._connectors.find(given).id
        except OrkasError as error:
            if error.code != "unknown_connector":
                raise
            holders = [each.name for each in Registry(self._folders).read_all()[0] if each.offers(given)]
            hint = (
                f"Did you mean {' or '.join(holders)}?"
                if holders
                else "See `orkas pkg list` and `orkas mcp list`."
            )
            raise OrkasError(
                "unknown_package", f"There is no package or connector {given!r}. {hint}"
            ) from error
        if not self._takes(id, name):
            raise _no_placeholder(id, placeholders.names_in(self._connectors.open(id).saved.config))
        return id

    def remove(self, name: str, given: str | None) -> str:
        """Returns whose it was."""
        require_user(self._folders, "remove a secret")
        held = [owner for owner, each in self.all() if each == name]
        owners = [owner for owner in held if given in (None, owner)] or [
            o for o in held if o == f"{CUSTOM}{given}"
        ]
        if len(owners) != 1:
            problem = f"{name} is set for {', '.join(owners)}. Choose one with --for." if owners else None
            others = (each for _, each in self.all() if each != name)
            hint = did_you_mean(name, others, "See `orkas secret list`.")
            unknown = f"There is no secret {name}{f' for {given}' if given else ''}. {hint}"
            raise OrkasError("ambiguous" if problem else "unknown_secret", problem or unknown)
        if not self._of_packages.remove(owner := owners[0], name):
            self._store(owner, name, None)
        return owner

    def _takes(self, id: str, name: str) -> bool:
        connector = self._connectors.get(id)
        return bool(connector and name in placeholders.names_in(connector.saved.config))

    def _store(self, id: str, name: str, value: str | None) -> None:
        def change(old: StoredConnector | None) -> StoredConnector:
            old = old or self._connectors.open(id).saved  # Which says why there is none.
            values = {key: each for key, each in (old.config.values | {name: value}).items() if each}
            return replace(old, config=replace(old.config, values=values))

        self._connectors.change(id, change)


def masking_warnings(name: str, value: str) -> list[str]:
    """Return what the user should know of how a value that they have stored is masked."""
    if (length := len(value.strip())) < MIN_TOKEN_LENGTH:
        return [
            f"{name} has under {MIN_TOKEN_LENGTH} characters, which is too short to mask without garbling "
            "results. Agents and logs may get it."
        ]
    if length < MIN_LENGTH:
        return [
            f"{name} has under {MIN_LENGTH} characters, which is too short to mask inside a longer word or "
            "number. It is masked where it stands alone, even where it means something else."
        ]
    if is_everyday(value.strip()):
        return [f"{name} is an everyday word. It is masked even where it means something else."]
    return []


def check_secret(value: str) -> None:
    if not value.strip() or "\0" in value or len(value.encode(errors="replace")) > MAX_SECRET:
        message = f"A secret is text of 1 to {MAX_SECRET:,} bytes, without NUL. Nothing was stored."
        raise OrkasError("bad_secret", message)


def _no_placeholder(id: str, names: Sequence[str]) -> OrkasError:
    has = f"It has {', '.join(names)}." if names else "To give it one, add it again with --env NAME."
    return OrkasError("no_placeholder", f"{id} has no placeholder of that name. {has}")
