"""`orkas config`."""

import json
from dataclasses import asdict

import click

from orkas_host.agent.plugin_configs import CONFIGS
from orkas_host.agent.profiles import ProfileRow, profile, rows_in
from orkas_host.base.folders import Folders
from orkas_host.base.settings import SETTINGS, known_setting, read_settings
from orkas_host.base.terminal import Report, reports, table
from orkas_host.base.text import shorten
from orkas_host.base.typed_json import parse_as
from orkas_host.cli.shared import options
from orkas_host.operations import settings
from orkas_host.safety.permissions.rules import read_rules
from orkas_host.tools.signatures import ALL_SIGNATURES


@click.command()
@click.argument("key", required=False)
@click.argument("value", required=False)
@click.option("--form", type=click.Choice(["run", "chat"]), default="run", help="Whose profile to show.")
@options.rows
@reports
def config(key: str | None, value: str | None, form: str, rows: tuple[str, ...]) -> Report:
    """Show the settings, rules, profile and folders, show KEY, or set it to VALUE.

    \b
    Example: orkas config skills.global false
    """
    folders = Folders.of_user()
    if key is not None:
        shown = known_setting(key).read(folders) if value is None else settings.change(folders, key, value)
        return Report({"key": key, "value": shown}, [f"{key} = {json.dumps(shown)}"])
    values = {key: setting.default for key, setting in SETTINGS.items()} | dict(read_settings(folders))
    rules = read_rules(folders, ALL_SIGNATURES)
    profiled = profile(folders, form, rows_in(rows))
    places = {
        "settings": folders.settings,
        "profile": folders.profile,
        "custom_skills": folders.custom_skills,
        **folders._asdict(),
    }
    return Report(
        {
            "settings": values,
            "rules": [*map(asdict, rules)],
            "profile": [*map(_fields, profiled)],
            "paths": places,
        },
        [
            *table([(key, json.dumps(value), SETTINGS[key].meaning) for key, value in values.items()]),
            *(f"Rule {rule.number}: {rule}" for rule in rules),
            "",
            *table(
                [
                    ("ROW", "FROM", "PLUGIN"),
                    *((row.id, _origin(row, folders), _described(row)) for row in profiled),
                ]
            ),
            "",
            *(f"{name:<15}{path}" for name, path in places.items()),
        ],
    )


def _origin(row: ProfileRow, folders: Folders) -> str:
    return folders.profile.name if row.origin == str(folders.profile) else row.origin


def _fields(row: ProfileRow) -> dict[str, object]:
    return asdict(row) | {"config": _config(row)}


def _config(row: ProfileRow) -> dict[str, object]:
    """With the defaults. Another maker's plugin may be given a key, so its values are not shown."""
    return (
        asdict(parse_as(CONFIGS[row.plugin], row.config)) if row.is_own else dict.fromkeys(row.config, "...")
    )


def _described(row: ProfileRow) -> str:
    if not row.enabled:
        return "off"
    config = [f"{name}={shorten(json.dumps(value), 40)}" for name, value in _config(row).items()]
    return " ".join([row.plugin, *["(host scope)"] * (row.scope == "host"), *config])
