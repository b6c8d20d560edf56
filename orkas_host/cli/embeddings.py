"""`orkas embeddings`."""

import os
from contextlib import closing
from dataclasses import asdict

import click

from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, reports
from orkas_host.cli.shared.search_progress import means_of_user
from orkas_host.knowledge.index import KnowledgeBase
from orkas_host.operations import embedding_model
from orkas_host.packages.library import Library
from orkas_host.providers.embeddings.choice import DEFAULT_MODEL, NONE_CHOSEN, chosen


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
    if provider and not model:
        raise click.UsageError("Give the provider's MODEL, such as text-embedding-3-small.")
    folders, model = Folders.of_user(), model or DEFAULT_MODEL
    choice = embedding_model.use(folders, model, provider, lambda: click.echo(f"Getting {model!r}", err=True))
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
    deleted = ["Deleted the downloaded model."] if embedding_model.turn_off(Folders.of_user()) else []
    return Report({"model": None}, ["Searches match words alone.", *deleted])
