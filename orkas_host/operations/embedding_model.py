"""Choosing the embedding model for searches. Only the user can."""

import os
from collections.abc import Callable

from orkas_host.base.atomic import delete_tree
from orkas_host.base.folders import Folders
from orkas_host.providers.embeddings import download
from orkas_host.providers.embeddings.choice import write_choice
from orkas_host.providers.embeddings.spec import EmbeddingChoice
from orkas_host.safety.permissions.callers import require_user


def use(
    folders: Folders, model: str, provider: str | None, on_download: Callable[[], None]
) -> EmbeddingChoice:
    """Switch to `model`, after trying it at its provider or downloading it."""
    from orkas_host.providers.embeddings import remote  # Slow to import.

    require_user(folders, "choose the embedding model")
    if provider:
        endpoint = remote.endpoint_named(folders, provider, os.environ)
        choice = EmbeddingChoice(model, provider, remote.remote_model_id(endpoint, model))
        remote.embed(folders, choice, os.environ, ["A trial"])
    else:
        on_download()
        choice = EmbeddingChoice(model, "", download.install(folders, model))
    _switch(folders, choice)
    return choice


def turn_off(folders: Folders) -> bool:
    """Return whether a downloaded model was deleted."""
    require_user(folders, "choose the embedding model")
    had_download = any(folders.models.glob("*"))
    _switch(folders, None)
    return had_download


def _switch(folders: Folders, choice: EmbeddingChoice | None) -> None:
    write_choice(folders, choice)
    for folder in folders.models.glob("*"):
        if not choice or folder.name != choice.id:
            delete_tree(folder)
