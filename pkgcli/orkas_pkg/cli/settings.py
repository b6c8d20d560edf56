"""`orkas pkg config`, and the questions about a plugin's settings after its install."""

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.secret_input import ask, read_secret
from orkas_host.base.terminal import Report, can_ask, format_table, prints_report
from orkas_host.base.text import one_line
from orkas_host.packages.records import PluginSetting
from orkas_host.packages.registry import Package, Registry
from orkas_host.safety.permissions.callers import caller
from orkas_host.safety.permissions.runs import USER
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.cli import options
from orkas_pkg.plugins.settings import PluginSettings


@click.command()
@options.package
@click.argument("settings", nargs=-1, metavar="[KEY[=VALUE]]...")
@prints_report
def config(name: str, settings: tuple[str, ...]) -> Report:
    """Show or change a plugin's settings. A sensitive one is asked for, or read from stdin, and encrypted.

    \b
    Example: orkas pkg config postgres POSTGRES_HOST=localhost POSTGRES_PASSWORD
    """
    context = options.current_context()
    current = PluginSettings(context, Registry(context.folders).get(name))
    if settings:
        current.change(lambda: dict(_parsed(current.package, each) for each in settings))
    values, known = current.values(), current.known.values()
    rows = [(each.key, values.get(each.key, "(not set)"), each.description) for each in known]
    fields = [
        {"key": each.key, "sensitive": each.is_sensitive, "value": values.get(each.key)} for each in known
    ]
    return Report({"name": name, "settings": fields}, format_table(rows) or [f"{name} has no settings."])


def complete_settings(context: ChangeContext, package: Package) -> list[str]:
    """Ask the user for the settings that have no value, and return what the plugins still need."""
    current = PluginSettings(context, package)

    def without_value() -> list[PluginSetting]:
        values = current.values()
        return [setting for key, setting in current.known.items() if key not in values]

    if without_value() and can_ask() and not context.yes and caller(context.folders) == USER:
        current.change(lambda: {each: answer for each in without_value() if (answer := _ask_for(each))})
    missing = without_value()
    keys = " ".join(each.key if each.is_sensitive else f"{each.key}=VALUE" for each in missing)
    advice = [f"To give it its settings: orkas pkg config {package.name} {keys}"] if missing else []
    return [*advice, *current.connector_warnings()]


def _ask_for(setting: PluginSetting) -> str:
    question = f"{setting.key}: {setting.description} (Enter skips it)"
    return ask(one_line(question), hidden=setting.is_sensitive)


def _parsed(package: Package, text: str) -> tuple[PluginSetting, str]:
    (key, has_value, value), known = text.partition("="), package.record.release.contents.settings
    if (setting := known.get(key)) is None:
        raise OrkasError(
            "bad_setting", f"{package.name} has no such setting. It has: {', '.join(known) or 'none'}."
        )
    if setting.is_sensitive == bool(has_value):
        rule = (
            "Leave its value out: that is asked for, or read from stdin"
            if has_value
            else f"Write {key}=VALUE"
        )
        raise OrkasError("usage", f"{key} is {'' if has_value else 'not '}sensitive. {rule}.")
    return setting, value if has_value else read_secret(key)
