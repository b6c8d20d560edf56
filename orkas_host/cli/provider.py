"""`orkas provider`."""

import os
import sys
from typing import get_args

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.secret_input import ask
from orkas_host.base.terminal import Report, can_ask, format_table, prints_report
from orkas_host.operations import providers
from orkas_host.providers.endpoints import HOW_TO_ADD, Api, Endpoint, Endpoints
from orkas_host.safety.vault.store import Vault
from orkas_host.safety.vault.user_secrets import provider_secrets

MAX_KEY = 10_000


@click.group()
def provider() -> None:
    """Manage the model providers that `orkas run` and `orkas chat` use.

    \b
    Example: orkas provider add claude --api anthropic --model claude-sonnet-5-6
    """


@provider.command()
@click.argument("name")
@click.option("--api", type=click.Choice(get_args(Api)), required=True, help="The API that it offers.")
@click.option("--model", required=True, help="The model's name at that provider.")
@click.option("--base-url", default="", metavar="URL", help="Its address, if not Anthropic's or OpenAI's.")
@click.option("--key-env", default="", metavar="VAR", help="The environment variable with the API key.")
@click.option("--key-stdin", is_flag=True, help="Read the key from stdin.")
@click.option("--window", type=click.IntRange(1024), metavar="TOKENS", help="The context window's size.")
@prints_report
def add(
    name: str, api: Api, model: str, base_url: str, key_env: str, key_stdin: bool, window: int | None
) -> Report:
    """Add a provider, or replace the one of that name. Providers are tried in the order added.

    The key is stored encrypted. In a terminal it is asked for, unless a variable has it.

    \b
    Examples: orkas provider add claude --api anthropic --model claude-sonnet-5-6
              orkas provider add local --api openai --model qwen3 --base-url http://localhost:11434/v1
    """
    if key_env and not (key_env.isidentifier() and (key_env.isupper() or key_env in os.environ)):
        raise click.UsageError("--key-env takes a variable's name, such as OPENAI_API_KEY, and not the key.")

    def read_key(variable: str) -> str:
        key = _piped() if key_stdin else os.environ.get(variable, "").strip()
        if not (key or key_env) and can_ask():
            return ask("Its key, or nothing if it needs none", hidden=True)
        return key

    given = Endpoint(name, api, model, base_url, key_env, window=window or 0)
    endpoint, has_replaced = providers.add(Folders.for_user(), given, read_key)
    headline = f"{'Replaced' if has_replaced else 'Added'} {name}: {endpoint.model} at {endpoint.base_url}"
    about_key = "Its key is stored." if endpoint.key else "It has no key."
    if endpoint.key_env:
        about_key = f"{endpoint.key_env} is not set here, so its key is read from there at each use."
    warnings = _warnings(endpoint.key)
    return Report({"name": name, **endpoint.shown, "warnings": warnings}, [headline, about_key, *warnings])


@provider.command("list")
@prints_report
def list_command() -> Report:
    """List the providers, in the order in which they are tried.

    \b
    Example: orkas provider list
    """
    listed = Endpoints(Vault(Folders.for_user(), {})).listed(os.environ)
    rows = [(name, row["api"], row["model"], row["key"], row["base_url"]) for name, row in listed.items()]
    heading = ("NAME", "API", "MODEL", "KEY", "URL")
    lines = format_table([heading, *rows]) if rows else [f"No providers. {HOW_TO_ADD}"]
    return Report({"providers": [{"name": name, **row} for name, row in listed.items()]}, lines)


@provider.command()
@click.argument("name")
@prints_report
def remove(name: str) -> Report:
    """Remove a provider, and its key.

    \b
    Example: orkas provider remove local
    """
    providers.remove(Folders.for_user(), name)
    return Report({"name": name}, [f"Removed {name}."])


def _warnings(key: str) -> list[str]:
    from orkas_host.operations.secrets import masking_warnings  # Slow to import.

    if provider_secrets(key):
        return masking_warnings("The key", key)
    return ["The key is a word that local servers take in place of one, so it is not masked."] if key else []


def _piped() -> str:
    key = sys.stdin.buffer.read(MAX_KEY + 1).decode("utf-8-sig", "replace").strip()
    if not 0 < len(key) < MAX_KEY:
        raise OrkasError("bad_provider", f"Stdin should have a key of under {MAX_KEY:,} characters.")
    return key
