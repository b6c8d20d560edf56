"""The form that adds or edits a connector. What it would save is shown first."""

import os
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from urllib.parse import urlsplit

from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import MASK
from orkas_host.base.names import CUSTOM_CONNECTOR_PREFIX
from orkas_host.connectors import catalogue, placeholders, shell_input, user_input
from orkas_host.connectors.config import ConnectorConfig, transport_of, validate_config
from orkas_host.connectors.config_secrets import redacted
from orkas_host.connectors.display import describe_config
from orkas_host.connectors.stand_ins import with_proposed_hosts
from orkas_host.connectors.store import custom_id
from orkas_host.connectors.working_directory import with_working_directory
from orkas_host.console.routing import Fields, Name, RequestContext, Routes, as_shown
from orkas_host.operations import connector_changes
from orkas_host.operations.secrets import check_secret, masking_warnings
from orkas_host.safety.network.hosts import parse_host_pattern

_NEW = ConnectorConfig("stdio")


@dataclass(frozen=True, repr=False)
class ConnectorForm:
    name: str
    command: str = ""
    url: str = ""
    is_from_catalogue: bool = False
    revision: str | None = None
    """An edit is of this revision, and keeps whatever the form has no field for."""
    lines: str = ""
    """These are a local server's variables or a remote server's headers, one on each line."""
    hosts: str = ""
    paths: str = ""
    secrets: dict[str, str] = field(default_factory=dict)

    @property
    def is_edit(self) -> bool:
        return self.revision is not None


def blank_or_filled(context: RequestContext, id: str = "") -> Fields:
    """Return the catalogue and, for an edit, the fields as they are now, with their secrets masked."""
    entries = [
        {"name": name, "description": each.description}
        for name, each in catalogue.catalogue_entries().items()
    ]
    if not id:
        return {"catalogue": entries}
    id = context.connectors.find(id).id
    shown = redacted((connector := context.connectors.open(id)).stored.config)
    lines = [f"{name}={shlex.quote(value)}" for name, value in shown.env.items()]
    lines += [f"{name}: {value}" for name, value in shown.headers.items()]
    form = ConnectorForm(Name(id), shlex.join(shown.command), shown.url, lines="\n".join(lines))
    form = replace(form, hosts=" ".join(shown.hosts), paths="\n".join(shown.allow))
    form = replace(form, revision=Name(connector.revision))
    return {"form": vars(form), "has_own_command": id.startswith(CUSTOM_CONNECTOR_PREFIX)}


def preview(context: RequestContext, form: ConnectorForm) -> Fields:
    id, config = _parse_form(context, form)
    return {
        "id": Name(id),
        "lines": describe_config(config),
        "replaces": bool(context.connectors.summary(id)),
        "advice": [
            *_confinement_of(config),
            *filter(None, [connector_changes.describe_loss(context.connectors, id, config)]),
            *user_input.config_warnings(id, config),
            *_warnings(form),
        ],
    }


def save(context: RequestContext, form: ConnectorForm, shown: tuple[str, ...]) -> Fields:
    """Save the connector, if it still matches `shown`, the preview that the user has agreed to."""
    id, config = _parse_form(context, form)
    if tuple(map(as_shown, describe_config(config))) != shown:
        message = "That is no longer what was shown, so nothing was saved. Look at it again."
        raise OrkasError("changed", message)
    if form.is_edit:
        keeps_path = context.connectors.open(id).stored.config.command == config.command
        connector_changes.edit(context.connectors, id, lambda *_old: config, keeps_path=keeps_path)
    else:
        connector_changes.add(context.connectors, id, config, lambda _loss: None)  # The preview has shown it.
    return {"id": Name(id), "said": " ".join([f"Saved {id}.", *_warnings(form)])}


def _confinement_of(config: ConnectorConfig) -> list[str]:
    if config.url or config.unconfined:
        return []
    hosts = "any other host" if config.hosts else "any host"
    return [f"It will run with your workspace, and ask before it connects to {hosts}."]


def _stored_config(context: RequestContext, id: str, form: ConnectorForm) -> ConnectorConfig:
    if (connector := context.connectors.open(id)).revision != form.revision:
        raise OrkasError(
            "changed", f"{id} has been changed meanwhile, so nothing was saved. Reload the page."
        )
    return connector.stored.config


def _warnings(form: ConnectorForm) -> list[str]:
    return [line for name, value in form.secrets.items() for line in masking_warnings(name, value)]


def _parse_form(context: RequestContext, form: ConnectorForm) -> tuple[str, ConnectorConfig]:
    """Return the id and config. A secret becomes a placeholder's value, so that no preview shows it."""
    id = context.connectors.find(form.name).id if form.is_edit else form.name
    old = _stored_config(context, id, form) if form.is_edit else _NEW
    if form.url:
        id, config = id if form.is_edit else custom_id(id), _remote_config(form, old)
    else:
        config = _local_config(form, old)
        if config.command != old.command or not form.is_edit:
            if form.is_edit and not id.startswith(CUSTOM_CONNECTOR_PREFIX):
                raise OrkasError("bad_connector", f"Change its command with: orkas mcp edit {id} -- COMMAND")
            id, config = user_input.local_config(
                id, config, context.workspace, is_from_catalogue=form.is_from_catalogue
            )
        else:
            config = with_working_directory(config, context.workspace)
    used = placeholders.placeholder_names(config)
    for name, value in form.secrets.items():
        check_secret(value)
        if name not in used:
            raise OrkasError(
                "no_placeholder", f"Nothing uses the secret. Write ${{{name}}} where it belongs."
            )
    kept = {
        name: value for name, value in old.values.items() if name.removeprefix(placeholders.INPUT) in used
    }
    return id, validate_config(replace(config, values=kept | form.secrets))


def _remote_config(form: ConnectorForm, old: ConnectorConfig) -> ConnectorConfig:
    shown = redacted(old)
    typed = dict(user_input.parse_header(line) for line in form.lines.splitlines() if line.strip())
    headers = _with_hidden_values(typed, shown.headers, old.headers)
    if (url := _unmasked(form.url.strip(), shown.url, old.url)) != old.url:
        is_same_host = _host_of(url) == _host_of(old.url)
        old = replace(old, transport=transport_of(url), url=url, allow_http=old.allow_http and is_same_host)
    return replace(old, headers=headers)


def _host_of(url: str) -> str | None:
    with suppress(ValueError):
        return urlsplit(url).hostname
    return None


def _variable(text: str) -> tuple[str, str]:
    """The value has been read as a shell would, so a `$` that is left in it was quoted."""
    return user_input.parse_variable(text) if "=" not in text else text.partition("=")[::2]


def _local_config(form: ConnectorForm, old: ConnectorConfig) -> ConnectorConfig:
    shown = redacted(old)
    assignments, words = shell_input.split_command(form.command)
    typed = dict(map(_variable, [*shell_input.split_variables(form.lines), *assignments]))
    env = _with_hidden_values(typed, shown.env, old.env)
    config = replace(
        old,
        command=_with_hidden_words(words, shown.command, old.command),
        env=env,
        hosts=tuple(dict.fromkeys(map(parse_host_pattern, form.hosts.replace(",", " ").split()))),
        allow=tuple(
            os.path.abspath(os.path.expanduser(each.strip()))
            for each in form.paths.splitlines()
            if each.strip()
        ),
    )
    unused = [name for name in form.secrets if name not in placeholders.placeholder_names(config)]
    config = replace(config, env=env | {name: f"${{{name}}}" for name in unused})
    used = {*config.env, *placeholders.placeholder_names(config)}
    config = replace(
        config, secret_hosts={name: each for name, each in old.secret_hosts.items() if name in used}
    )
    return with_proposed_hosts(config, [name for name in config.env if name not in old.env])


def _with_hidden_values(
    typed: Mapping[str, str], shown: Mapping[str, str], real: Mapping[str, str]
) -> dict[str, str]:
    return {name: _unmasked(text, shown.get(name, ""), real.get(name, "")) for name, text in typed.items()}


def _with_hidden_words(typed: Iterable[str], shown: Iterable[str], real: Iterable[str]) -> tuple[str, ...]:
    """Put back each masked word that still follows the word that it followed."""
    known = {
        (before, word): own
        for (before, word), own in zip(pairwise(["", *map(as_shown, shown)]), real, strict=True)
    }
    return tuple(known.get(pair) or _unmasked(pair[1], "", "") for pair in pairwise(["", *typed]))


def _unmasked(typed: str, shown: str, real: str) -> str:
    if typed == as_shown(shown):
        return real
    if MASK in typed:
        raise OrkasError("masked", f"{MASK} hides a value that has moved or changed. Type that value again.")
    return typed


ROUTES: Routes = {
    "GET /connectors/form": blank_or_filled,
    "POST /connectors/preview": preview,
    "POST /connectors/add": save,
}
