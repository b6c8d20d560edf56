"""`orkas config`."""

import json
from dataclasses import asdict

import click

from orkas_host.base.folders import Folders
from orkas_host.base.settings import SETTINGS, known_setting, read_settings, write_setting
from orkas_host.base.terminal import Report, reports, table
from orkas_host.safety.callers import require_user
from orkas_host.safety.rules import read_rules
from orkas_host.tools.signatures import SIGNATURES


@click.command()
@click.argument("key", required=False)
@click.argument("value", required=False)
@reports
def config(key: str | None, value: str | None) -> Report:
    """Show the settings, rules and folders, show KEY, or set it to VALUE.

    \b
    Example: orkas config skills.global false
    """
    folders = Folders.of_user()
    if key is not None:
        if value is not None and known_setting(key).can_widen_rights:
            require_user(folders, f"change {key}")
        shown = known_setting(key).read(folders) if value is None else write_setting(folders, key, value)
        return Report({"key": key, "value": shown}, [f"{key} = {json.dumps(shown)}"])
    values = {key: setting.default for key, setting in SETTINGS.items()} | dict(read_settings(folders))
    rules = read_rules(folders, SIGNATURES)
    places = {"settings": folders.settings, "custom_skills": folders.custom_skills, **folders._asdict()}
    return Report(
        {"settings": values, "rules": [*map(asdict, rules)], "paths": places},
        [
            *table([(key, json.dumps(value), SETTINGS[key].meaning) for key, value in values.items()]),
            *(f"Rule {rule.number}: {rule}" for rule in rules),
            "",
            *(f"{name:<15}{path}" for name, path in places.items()),
        ],
    )
