"""`orkas config`."""

import json

import click

from orkas_host.base.folders import Folders
from orkas_host.base.settings import SETTINGS, read_settings, write_setting
from orkas_host.base.terminal import Report, reports, table


@click.command()
@click.argument("key", required=False)
@click.argument("value", required=False)
@reports
def config(key: str | None, value: str | None) -> Report:
    """Show the settings and folders, or set KEY to VALUE.

    \b
    Example: orkas config skills.global false
    """
    folders = Folders.of_user()
    if key is not None:
        if value is None:
            raise click.UsageError("Give a value too. Plain `orkas config` shows them all.")
        saved = write_setting(folders, key, value)
        return Report({"key": key, "value": saved}, [f"{key} = {json.dumps(saved)}"])
    values = {key: setting.default for key, setting in SETTINGS.items()} | read_settings(folders)
    places = {"settings": folders.settings, "custom_skills": folders.custom_skills, **folders._asdict()}
    return Report(
        {"settings": values, "paths": places},
        [
            *table([(key, json.dumps(value), SETTINGS[key].meaning) for key, value in values.items()]),
            "",
            *(f"{name:<15}{path}" for name, path in places.items()),
        ],
    )
