"""Changing secrets. Only the user can."""

from collections.abc import Callable
from dataclasses import replace

from orkas_host.base.errors import OrkasError
from orkas_host.base.names import PROJECT_CONNECTOR_PREFIX, short_name
from orkas_host.base.secret_input import MAX_SECRET
from orkas_host.base.secret_table import MIN_LENGTH, MIN_TOKEN_LENGTH
from orkas_host.base.text import did_you_mean
from orkas_host.connectors import placeholders
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.stand_ins import has_proxy, proposed_for, with_secret
from orkas_host.connectors.store import Connectors, StoredConnector
from orkas_host.packages.registry import Registry
from orkas_host.packages.secrets import PackageSecrets, check_variable
from orkas_host.projects.current import project_of
from orkas_host.safety.network.secrets import GivenSecret, SecretHosts, describe_hosts, proposed_hosts
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.permissions.grants import SECRET, SERVER_PREFIX, Grant, Grants, package_subject
from orkas_host.safety.secret_detection import is_common_word
from orkas_skills.skill import HostedTier, SkillSource

ChooseHosts = Callable[[SecretHosts], SecretHosts]
"""This takes the hosts that the secret had or that are proposed for it, and returns those to store."""


class Secrets:
    """A package's secrets are variables. A connector's fill its placeholders."""

    def __init__(self, connectors: Connectors) -> None:
        self._connectors = connectors
        self._folders = connectors.folders
        self._package_secrets = PackageSecrets(connectors.folders, connectors.vault)

    def all(self) -> list[tuple[str, str]]:
        """Return each secret as its owner and its name."""
        return [*self.hosts()]

    def hosts(self) -> dict[tuple[str, str], SecretHosts]:
        """Return each secret's hosts, by its owner and its name."""
        found = self._package_secrets.hosts()
        for each in (*self._connectors.stored_for_projects(), *self._connectors.all()):
            for name in each.values:
                found[each.id, name] = tuple(each.secret_hosts[name]) if name in each.secret_hosts else None
        return found

    def set(
        self,
        given: str,
        name: str,
        read_value: Callable[[], str],
        choose_hosts: ChooseHosts = lambda proposed: proposed,
    ) -> tuple[str, GivenSecret]:
        """Store a secret, which is read after all other checks. Return its owner and how it was stored."""
        from orkas_host.connectors.project_servers import hosts_for_secret  # Slow to import.

        require_user(self._folders, "set a secret")
        owner = self._resolve_owner(given, name)
        check_secret(value := read_value())
        config = self._connectors.open(owner).stored.config if self._has_placeholder(owner, name) else None
        proposed = proposed_for(config, name, value) if config else proposed_hosts(name, value)
        if project := project_of(self._folders, owner, self._connectors.workspace):
            rights = project.rights_of(owner)
            proposed = None if name in rights.plain else hosts_for_secret(proposed, rights.hosts)
        secret = GivenSecret(name, value, choose_hosts(self.hosts().get((owner, name), proposed)))
        if secret.hosts is not None and not (value.isprintable() and (config is None or has_proxy(config))):
            cause = (
                f"{owner}'s traffic does not pass the proxy"
                if value.isprintable()
                else "it has several lines"
            )
            raise OrkasError("bad_secret", f"{name} cannot have a stand-in, since {cause}. Use --plain.")
        if config:
            self._change(owner, lambda old: with_secret(old, secret))
        else:
            self._package_secrets.set(owner, self._source_of(owner), secret)
        return owner, secret

    def has(self, owner: str, name: str) -> bool:
        """Return whether a secret is stored and would be given. This needs no key."""
        if connector := self._connectors.summary(owner):
            return name in connector.values
        return name in self._package_secrets.names(owner, self._source_of(owner))

    def _in_project(self, given: str) -> SkillSource[HostedTier] | None:
        """Return a project's package, which there takes the name from the user's own."""
        project = project_of(self._folders, given, self._connectors.workspace)
        sources = project.skill_sources if project else ()
        return next(
            (each for each in sources if given in (each.label, each.owner, each.owner.rpartition("@")[0])),
            None,
        )

    def _source_of(self, package: str) -> str:
        if "@" in package and (source := self._in_project(package)):
            return source.origin
        return Registry(self._folders).get(package).record.release.origin.source

    def _resolve_owner(self, given: str, name: str) -> str:
        in_project = self._in_project(given)
        if (in_project or given in Registry(self._folders).names()) and not self._has_placeholder(
            given, name
        ):
            check_variable(name)
            return in_project.owner if in_project else given
        try:
            id = self._connectors.find(given).id
        except OrkasError as error:
            if error.code != "unknown_connector":
                raise
            holders = [each.name for each in Registry(self._folders).read_all()[0] if each.offers(given)]
            hint = "See `orkas pkg list` and `orkas mcp list`."
            if holders:
                hint = f"Did you mean {' or '.join(holders)}?"
            message = f"There is no package or connector {given!r}. {hint}"
            raise OrkasError("unknown_package", message) from error
        if not self._has_placeholder(id, name):
            names = placeholders.placeholder_names(self._connectors.open(id).stored.config)
            has = f"It has {', '.join(names)}." if names else "To give it one, add it again with --env NAME."
            raise OrkasError("no_placeholder", f"{id} has no placeholder of that name. {has}")
        return id

    def remove(self, name: str, given: str | None) -> str:
        """Remove a secret, and return the package or connector that had it."""
        require_user(self._folders, "remove a secret")
        held = [owner for owner, each in self.all() if each == name]
        in_project = self._in_project(given) if given else None
        owners = [owner for owner in held if (in_project.owner if in_project else given) in (None, owner)]
        owners = owners or [owner for owner in held if short_name(owner) == given]
        if len(owners) > 1:
            raise OrkasError("ambiguous", f"{name} is set for {', '.join(owners)}. Choose one with --for.")
        if not owners:
            others = (other for _, other in self.all() if other != name)
            hint = did_you_mean(name, others, "See `orkas secret list`.")
            where = f" for {given}" if given else ""
            raise OrkasError("unknown_secret", f"There is no secret {name}{where}. {hint}")
        if (owner := owners[0]).startswith(PROJECT_CONNECTOR_PREFIX) and not self._connectors.summary(owner):
            self._connectors.delete(owner)  # Its values cannot be changed one by one without its config.
        if not self._package_secrets.remove(owner, name) and self._connectors.summary(owner):
            self._change(
                owner, lambda old: replace(old, values={k: v for k, v in old.values.items() if k != name})
            )
        for each in (owner, *(each.id for each in self._connectors.all() if each.package == owner)):
            Grants(self._folders).revoke(self._grants_for(each, name).__contains__)
        return owner

    def allowed_hosts(self, owner: str, name: str) -> tuple[str, ...]:
        """Return the hosts to which the user has allowed a secret when asked."""
        return tuple(dict.fromkeys(grant.host for grant in self._grants_for(owner, name)))

    def _grants_for(self, owner: str, name: str) -> list[Grant]:
        starts = (f"{package_subject(owner)} {name} ", f"{SERVER_PREFIX}{owner} {name} ")
        return [
            each
            for each in Grants(self._folders).all()
            if each.kind == SECRET and each.subject.startswith(starts)
        ]

    def _has_placeholder(self, id: str, name: str) -> bool:
        connector = self._connectors.get(id)
        config = connector and connector.stored.config
        is_literal = config and "${" not in config.env.get(name, "${")
        return bool(config and (is_literal or name in placeholders.placeholder_names(config)))

    def _change(self, id: str, change: Callable[[ConnectorConfig], ConnectorConfig]) -> None:
        def changed(old: StoredConnector | None) -> StoredConnector:
            old = old or self._connectors.open(id).stored  # This raises with the reason.
            return replace(old, config=change(old.config))

        self._connectors.change(id, changed)


def describe_stored(owner: str, secret: GivenSecret) -> str:
    stored = f"Stored {secret.name} for {owner}."
    if secret.hosts is None:
        return f"{stored} It is {describe_hosts(None)}."
    other = "If it is not sent over HTTPS, set it again with --plain."
    return f"{stored} Confined code gets a stand-in, and the value is {describe_hosts(secret.hosts)}. {other}"


def masking_warnings(name: str, value: str) -> list[str]:
    """Return what the user should know of how a value that they have stored is masked."""
    if (length := len(value.strip())) < MIN_TOKEN_LENGTH:
        return [
            f"{name} has under {MIN_TOKEN_LENGTH} characters, which is too short to mask without garbling "
            "results. It is masked only after its name, so agents and logs may get it."
        ]
    if length < MIN_LENGTH:
        return [
            f"{name} has under {MIN_LENGTH} characters, which is too short to mask inside a longer word or "
            "number. It is masked where it stands alone, even where it means something else."
        ]
    if is_common_word(value.strip()):
        return [f"{name} is an everyday word. It is masked even where it means something else."]
    return []


def check_secret(value: str) -> None:
    if not value.strip() or "\0" in value or len(value.encode(errors="replace")) > MAX_SECRET:
        message = f"A secret is text of 1 to {MAX_SECRET:,} bytes, without NUL. Nothing was stored."
        raise OrkasError("bad_secret", message)
