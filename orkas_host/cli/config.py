"""`orkas config`."""

import json
from dataclasses import asdict

import click

from orkas_host.agent.plugin_configs import CONFIGS
from orkas_host.agent.profiles import ProfileRow, load_profile, parse_row_options
from orkas_host.base.folders import Folders
from orkas_host.base.settings import SETTINGS, known_setting, read_settings
from orkas_host.base.terminal import Report, format_table, prints_report
from orkas_host.base.text import shorten
from orkas_host.base.typed_json import parse_as
from orkas_host.cli.shared import options
from orkas_host.operations import settings
from orkas_host.safety.permissions.rules import read_rules
from orkas_host.tools.signatures import ALL_SIGNATURES


@click.command()
@click.argument("key", required=False)
@click.argument("value", required=False)
@click.option("--form", type=click.Choice(["run", "chat"]), default="run", help="Which profile to show.")
@options.rows
@prints_report
def config(key: str | None, value: str | None, form: str, rows: tuple[str, ...]) -> Report:
    """Show the setting KEY, or set it to VALUE.

    Without KEY, show all settings, your rules, the built-in agent's plugins (its profile) and the folders.

    \b
    Example: orkas config skills.global false
    """
    folders = Folders.for_user()
    if key is not None:
        shown = known_setting(key).read(folders) if value is None else settings.change(folders, key, value)
        return Report({"key": key, "value": shown}, [f"{key} = {json.dumps(shown)}"])
    values = {key: setting.default for key, setting in SETTINGS.items()} | dict(read_settings(folders))
    rules = read_rules(folders, ALL_SIGNATURES)
    plugins = load_profile(folders, form, parse_row_options(rows))
    paths = {"settings": folders.settings, "profile": folders.profile, "custom_skills": folders.custom_skills}
    paths |= folders._asdict()
    fields = {"settings": values, "rules": [*map(asdict, rules)], "profile": [*map(_fields, plugins)]}
    profile_rows = [(row.id, _origin(row, folders), _described(row)) for row in plugins]
    lines = format_table(
        [(key, json.dumps(value), SETTINGS[key].description) for key, value in values.items()]
    )
    lines += [f"Rule {rule.number}: {rule}" for rule in rules]
    lines += ["", *format_table([("ROW", "FROM", "PLUGIN"), *profile_rows]), ""]
    lines += [f"{name:<15}{path}" for name, path in paths.items()]
    return Report(fields | {"paths": paths}, lines)


def _origin(row: ProfileRow, folders: Folders) -> str:
    return folders.profile.name if row.origin == str(folders.profile) else row.origin


def _fields(row: ProfileRow) -> dict[str, object]:
    return asdict(row) | {"config": _config(row)}


def _config(row: ProfileRow) -> dict[str, object]:
    """Return the row's config with defaults. Hide a third-party plugin's values, which may be keys."""
    if row.is_builtin:
        return asdict(parse_as(CONFIGS[row.plugin], row.config))
    return dict.fromkeys(row.config, "...")


def _described(row: ProfileRow) -> str:
    if not row.enabled:
        return "off"
    config = [f"{name}={shorten(json.dumps(value), 40)}" for name, value in _config(row).items()]
    return " ".join([row.plugin, *(["(host scope)"] if row.scope == "host" else []), *config])
