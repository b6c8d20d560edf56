"""Adding and removing model providers. Only the user can."""

from collections.abc import Callable
from dataclasses import replace

from orkas_host.base.folders import Folders
from orkas_host.providers.endpoints import (
    Endpoint,
    Endpoints,
    default_key_variable,
    normalize_base_url,
    validate_endpoint,
)
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.vault.store import Vault


def add(folders: Folders, given: Endpoint, read_key: Callable[[str], str]) -> tuple[Endpoint, bool]:
    """Return the provider as it is stored, and whether it has replaced one.

    `read_key` is called after all checks, with the name of the variable that may hold the key.
    """
    require_user(folders, "add a provider")
    url = validate_endpoint(
        Endpoint(given.name, given.api, given.model, normalize_base_url(given.api, given.base_url))
    ).base_url
    key = read_key(variable := given.key_env or default_key_variable(url))
    key_env = "" if key else variable
    endpoint = replace(given, model=given.model.strip(), base_url=url, key_env=key_env, key=key)
    return endpoint, Endpoints(Vault.for_command(folders)).add(endpoint)


def remove(folders: Folders, name: str) -> None:
    require_user(folders, "remove a provider")
    Endpoints(Vault(folders, {})).remove(name)
