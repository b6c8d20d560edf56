"""`orkas pkg config`, and the questions about a plugin's settings after its install."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.secret_input import ask, read_secret
from orkas_host.base.terminal import Report, can_ask, format_table, prints_report
from orkas_host.base.text import one_line
from orkas_host.connectors.store import Connectors
from orkas_host.connectors.user_input import config_warnings
from orkas_host.operations.secrets import Secrets
from orkas_host.packages.records import PluginSetting
from orkas_host.packages.registry import Package, Registry
from orkas_host.safety.permissions.callers import caller, require_user
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.vault.store import Vault
from orkas_pkg.changes.apply import apply_change
from orkas_pkg.changes.plan import ChangeContext, PackageChange
from orkas_pkg.cli import options
from orkas_pkg.plugins.connectors import installed_server


@click.command()
@options.package
@click.argument("settings", nargs=-1, metavar="[KEY[=VALUE]]...")
@prints_report
def config(name: str, settings: tuple[str, ...]) -> Report:
    """Show or change a plugin's settings. A sensitive one is asked for, or read from stdin, and encrypted.

    \b
    Example: orkas pkg config postgres POSTGRES_HOST=localhost POSTGRES_PASSWORD
    """
    context = options.current_context(no_deps=True)
    package = Registry(context.folders).get(name)
    if settings:
        require_user(context.folders, "change a plugin's settings")
        package = _store(context, package, dict(map(partial(_parsed, package), settings)))
    values = _values(context, package)
    known = package.record.release.contents.settings.values()
    rows = [(each.key, values.get(each.key, "(not set)"), each.description) for each in known]
    fields = [
        {"key": each.key, "sensitive": each.is_sensitive, "value": values.get(each.key)} for each in known
    ]
    return Report({"name": name, "settings": fields}, format_table(rows) or [f"{name} has no settings."])


def complete_settings(context: ChangeContext, package: Package) -> list[str]:
    """Ask the user for the settings that have no value, and return what the plugins still need."""
    settings, values = package.record.release.contents.settings, _values(context, package)
    missing = [setting for key, setting in settings.items() if key not in values]
    if missing and can_ask() and not context.yes and caller(context.folders) == USER:
        questions = {each: one_line(f"{each.key}: {each.description} (Enter skips it)") for each in missing}
        answers = {each: ask(question, hidden=each.is_sensitive) for each, question in questions.items()}
        package = _store(context, package, {each: answer for each, answer in answers.items() if answer})
        missing = [each for each in missing if not answers[each]]
    keys = " ".join(each.key if each.is_sensitive else f"{each.key}=VALUE" for each in missing)
    advice = [f"To give it its settings: orkas pkg config {package.name} {keys}"] if missing else []
    return [*advice, *_connector_needs(context, package)]


def _connector_needs(context: ChangeContext, package: Package) -> Iterator[str]:
    stored = _secrets(context).all()
    for id, server in package.connectors.items():
        config = installed_server(package, server).config
        met = [*package.record.release.contents.settings, *(name for owner, name in stored if owner == id)]
        yield from (
            f"{id}: {line}" for line in config_warnings(id, replace(config, values=dict.fromkeys(met, "")))
        )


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


def _store(context: ChangeContext, package: Package, values: Mapping[PluginSetting, str]) -> Package:
    def make_plan() -> PackageChange:
        now = Registry(context.folders).get(package.name)
        settings = now.record.settings | {
            each.key: text for each, text in values.items() if not each.is_sensitive
        }
        return PackageChange(now.name, now, replace(now.record, settings=settings))

    for setting in (each for each in values if each.is_sensitive):
        _secrets(context).set(package.name, setting.key, partial(values.__getitem__, setting))
    return apply_change(replace(context, no_deps=True), make_plan).package


def _values(context: ChangeContext, package: Package) -> dict[str, str]:
    plugins = map(package.installed, package.record.release.contents.plugins)
    plain = {setting.key: setting.value for plugin in plugins for setting in plugin.settings}
    return plain | {name: "(stored)" for owner, name in _secrets(context).all() if owner == package.name}


def _secrets(context: ChangeContext) -> Secrets:
    return Secrets(Connectors(context.folders, Vault.for_command(context.folders)))
