"""`orkas embeddings`."""

import os
from contextlib import closing
from dataclasses import asdict

import click

from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, prints_report
from orkas_host.cli.shared.search_progress import search_with_progress
from orkas_host.providers.embeddings.choice import DEFAULT_MODEL, NONE_CHOSEN, read_choice


@click.group()
def embeddings() -> None:
    """Choose an embedding model, so that searches match by meaning as well as by words.

    \b
    Example: orkas embeddings use
    """


@embeddings.command()
@click.argument("model", required=False)
@click.option("--provider", metavar="NAME", help="Use MODEL at this provider, and download nothing.")
@prints_report
def use(model: str | None, provider: str | None) -> Report:
    """Search with MODEL: a Hugging Face model, a local folder, or a provider's model. This rebuilds indexes.

    A provider is sent your queries, skills' and tools' descriptions, knowledge base and memory.

    \b
    Examples: orkas embeddings use
              orkas embeddings use text-embedding-3-small --provider openai
    """
    if provider and not model:
        raise click.UsageError("Give the provider's MODEL, such as text-embedding-3-small.")
    return switch_to(Folders.for_user(), model or DEFAULT_MODEL, provider)


def switch_to(folders: Folders, model: str, provider: str | None) -> Report:
    from orkas_host.knowledge.index import KnowledgeBase  # Slow to import.
    from orkas_host.operations import embedding_model
    from orkas_host.packages.library import Library

    choice = embedding_model.use(folders, model, provider, lambda: click.echo(f"Getting {model!r}", err=True))
    with search_with_progress(folders) as options, closing(KnowledgeBase(folders)) as knowledge:
        Library(folders, os.environ).build_indexes(options)
        knowledge.update(os.environ, options)
    return Report(asdict(choice), [f"Searches now use {choice}."])


@embeddings.command()
@prints_report
def show() -> Report:
    """Show which embedding model is in use.

    \b
    Example: orkas embeddings show
    """
    if choice := read_choice(Folders.for_user()):
        return Report(asdict(choice), [f"Searches use {choice}."])
    return Report({"model": None}, [NONE_CHOSEN])


@embeddings.command()
@prints_report
def off() -> Report:
    """Search by words alone, and delete the downloaded model.

    \b
    Example: orkas embeddings off
    """
    from orkas_host.operations import embedding_model  # Slow to import.

    deleted = ["Deleted the downloaded model."] if embedding_model.turn_off(Folders.for_user()) else []
    return Report({"model": None}, ["Searches match words alone.", *deleted])
