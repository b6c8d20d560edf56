"""`orkas secret`."""

from functools import partial
from typing import get_args

import click

from orkas_host.base.folders import Folders
from orkas_host.base.names import short_name
from orkas_host.base.secret_input import read_piped, read_secret
from orkas_host.base.terminal import Report, can_ask, confirm, format_table, prints_report
from orkas_host.cli.shared import completions
from orkas_host.cli.shared.vault import open_connectors
from orkas_host.operations import vault
from orkas_host.operations.secrets import Secrets, describe_stored, masking_warnings
from orkas_host.safety.network.hosts import parse_host_pattern
from orkas_host.safety.network.secrets import SecretHosts, describe_hosts
from orkas_host.safety.vault.keys import KeyStorage, ask_passphrase

_owner = partial(click.option, "--for", "given", metavar="PACKAGE", shell_complete=completions.secret_owners)


@click.group()
def secret() -> None:
    """Manage secrets for packages and connectors. They are stored encrypted, and masked in what agents see.

    \b
    Example: orkas secret set OPENAI_API_KEY --for my-skills
    """


@secret.command("set", context_settings={"allow_extra_args": True})
@click.argument("name")
@_owner(required=True, help="Who gets it: a package or connector.")
@click.option("--host", "hosts", multiple=True, metavar="HOST[:PORT]", help="Send it only to this host.")
@click.option("--plain", is_flag=True, help="Give the code the value itself, as a database password needs.")
@prints_report
def set_command(name: str, given: str, hosts: tuple[str, ...], plain: bool) -> Report:
    """Store a value, from a hidden prompt or from stdin.

    A package's scripts and commands get the variable NAME. For a connector, it fills ${NAME}. Confined code
    gets a stand-in, which becomes the value only in HTTPS requests to the secret's hosts.

    \b
    Examples: orkas secret set OPENAI_API_KEY --for my-skills
              orkas secret set WIKI_TOKEN --for wiki --host wiki.example.com
    """
    if click.get_current_context().args:
        raise click.UsageError("Leave the value out: it is asked for, or read from stdin.")
    if plain and hosts:
        raise click.UsageError("Give --host or --plain, not both.")
    patterns = tuple(map(parse_host_pattern, hosts))

    def choose_hosts(proposed: SecretHosts) -> SecretHosts:
        if plain or patterns:
            return patterns or None
        question = (
            f"Send {name} only to {', '.join(proposed or ())}? Otherwise you are asked at its first use."
        )
        return () if proposed and can_ask() and not click.confirm(question, True, err=True) else proposed

    owner, stored = Secrets(open_connectors()).set(given, name, partial(read_secret, name), choose_hosts)
    warnings = masking_warnings(name, stored.value)
    fields = {"name": name, "for": owner, "hosts": stored.hosts, "warnings": warnings}
    return Report(fields, [describe_stored(owner, stored), *warnings])


@secret.command("list")
@_owner(help="Only this package or connector.")
@prints_report
def list_command(given: str | None) -> Report:
    """List the secrets' names, and say where the vault's key is. No command shows a value.

    \b
    Example: orkas secret list
    """
    connectors = open_connectors()
    secrets = Secrets(connectors)
    held = {
        secret: secrets.allowed_hosts(*secret) if hosts == () else hosts
        for secret, hosts in secrets.hosts().items()
        if not given or given in (secret[0], short_name(secret[0]).partition("@")[0])
    }
    home, place = connectors.vault.key_location() or (None, "")
    rows = [(*secret, describe_hosts(hosts)) for secret, hosts in held.items()]
    lines = format_table([("FOR", "NAME", "USE"), *rows], cut=False) if held else ["No secrets."]
    listed = [{"name": name, "for": owner, "hosts": hosts} for (owner, name), hosts in held.items()]
    fields = {"secrets": listed, "key": home}
    return Report(fields, [*lines, *([f"The vault's key is {place}."] if home else [])])


@secret.command()
@click.argument("name")
@_owner(help="Its package or connector.")
@prints_report
def remove(name: str, given: str | None) -> Report:
    """Delete a secret.

    \b
    Example: orkas secret remove OPENAI_API_KEY --for my-skills
    """
    owner = Secrets(open_connectors()).remove(name, given)
    return Report({"name": name, "for": owner}, [f"Removed {name} from {owner}."])


@secret.command("rotate-key")
@click.option(
    "--to", "home", type=click.Choice(get_args(KeyStorage)), help="Keep the new key here from now on."
)
@prints_report
def rotate_key(home: KeyStorage | None) -> Report:
    """Encrypt the vault of secrets with a new key, and destroy the old one.

    \b
    Example: orkas secret rotate-key
    """
    home, place = vault.rotate_key(Folders.for_user(), home)
    unlocking = ["To open it to agents: orkas secret unlock"] if home == "passphrase" else []
    return Report({"key": home}, [f"The vault has a new key, which is {place}.", *unlocking])


@secret.command()
@prints_report
def unlock() -> Report:
    """Open the vault to agents: unlock the keyring, or give the passphrase until `orkas service stop`.

    \b
    Example: orkas secret unlock
    """
    if vault.unlock(Folders.for_user(), lambda: ask_passphrase(False) if can_ask() else read_piped()):
        return Report({"unlocked": True}, ["The vault is open to agents, until: orkas service stop"])
    return Report({"unlocked": True}, ["The vault is open."])


@secret.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@prints_report
def reset(yes: bool) -> Report:
    """Start with an empty vault, after its key is lost. The old file is kept.

    \b
    Example: orkas secret reset
    """
    kept = vault.reset(Folders.for_user(), partial(confirm, yes=yes))
    about_old = [f"The old one is kept as {kept}."] if kept else []
    return Report({"kept": kept}, ["The vault is empty.", *about_old])
