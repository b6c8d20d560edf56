"""`orkas embeddings`."""

import os
from contextlib import closing
from dataclasses import asdict

import click

from orkas_host.base.atomic import delete
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, reports
from orkas_host.cli.shared.search_progress import means_of_user
from orkas_host.knowledge.index import KnowledgeBase
from orkas_host.packages.library import Library
from orkas_host.providers.embeddings import download, remote
from orkas_host.providers.embeddings.choice import DEFAULT_MODEL, NONE_CHOSEN, EmbeddingChoice, choose, chosen
from orkas_host.safety.permissions.callers import require_user


@click.group()
def embeddings() -> None:
    """The model by which searches find meaning, and not only words.

    \b
    Example: orkas embeddings use
    """


@embeddings.command()
@click.argument("model", required=False)
@click.option("--provider", metavar="NAME", help="Get the vectors from this provider of yours.")
@reports
def use(model: str | None, provider: str | None) -> Report:
    """Download MODEL from Hugging Face, take it from a folder, or use a provider's. Then index with it.

    A provider is sent your queries, skills' and tools' descriptions, knowledge base and memory.

    \b
    Examples: orkas embeddings use
              orkas embeddings use text-embedding-3-small --provider openai
    """
    require_user(folders := Folders.of_user(), "choose the embedding model")
    if provider and not model:
        raise click.UsageError("Give the provider's MODEL, such as text-embedding-3-small.")
    if provider and model:
        choice = EmbeddingChoice(
            model, provider, remote.id_of(remote.endpoint_named(folders, provider, os.environ), model)
        )
        remote.embed(folders, choice, os.environ, ["A trial"])
    else:
        click.echo(f"Getting {(model := model or DEFAULT_MODEL)!r}", err=True)
        choice = EmbeddingChoice(model, "", download.install(folders, model))
    _switch(folders, choice)
    with means_of_user(folders) as means, closing(KnowledgeBase(folders)) as knowledge:
        Library(folders, os.environ).prepare_searches(means)
        knowledge.update(os.environ, means)
    return Report(asdict(choice), [f"Searches now use {choice}."])


@embeddings.command()
@reports
def show() -> Report:
    """Show which one is in use.

    \b
    Example: orkas embeddings show
    """
    choice = chosen(Folders.of_user())
    return Report(
        asdict(choice) if choice else {"model": None}, [f"Searches use {choice}." if choice else NONE_CHOSEN]
    )


@embeddings.command()
@reports
def off() -> Report:
    """Search by words alone, and delete the downloaded model.

    \b
    Example: orkas embeddings off
    """
    require_user(folders := Folders.of_user(), "choose the embedding model")
    deleted = ["Deleted the downloaded model."] * any(folders.models.glob("*"))
    _switch(folders, None)
    return Report({"model": None}, ["Searches match words alone.", *deleted])


def _switch(folders: Folders, choice: EmbeddingChoice | None) -> None:
    choose(folders, choice)
    for folder in folders.models.glob("*"):
        if not choice or folder.name != choice.id:
            delete(folder)
