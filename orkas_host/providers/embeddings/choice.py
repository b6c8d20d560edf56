"""Stores the user's choice of embedding model, and gives the embedder for it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import Folders
from orkas_host.base.stored import CachedReader, write_stored
from orkas_host.base.typed_json import parse_as
from orkas_host.providers.embeddings.spec import EmbeddingChoice
from orkas_host.search.embedding import Embedder, EmbeddingError, Vector

FORMAT = 1
DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
NONE_CHOSEN = (
    "Searches match words alone, since there is no embedding model. To add one: orkas embeddings use"
)


_file = CachedReader(FORMAT, partial(parse_as, EmbeddingChoice))


def read_choice(folders: Folders) -> EmbeddingChoice | None:
    try:
        return _file.read(folders.embeddings)
    except FileNotFoundError:
        return None


def write_choice(folders: Folders, choice: EmbeddingChoice | None) -> None:
    if choice:
        write_stored(folders.embeddings, FORMAT, asdict(choice))
    else:
        folders.embeddings.unlink(missing_ok=True)


@dataclass(frozen=True)
class ChosenEmbedder:
    """Embeds with the chosen model, and loads nothing until it is asked for a vector."""

    folders: Folders
    choice: EmbeddingChoice
    environment: Mapping[str, str]

    @property
    def name(self) -> str:
        return self.choice.id

    def embed(self, texts: Sequence[str]) -> Sequence[Vector | None]:
        try:
            if self.choice.provider:
                from orkas_host.providers.embeddings.remote import embed

                return embed(self.folders, self.choice, self.environment, texts)
            from orkas_host.providers.embeddings.local import load_model

            return [*map(load_model(self.folders.models / self.choice.id).embed, texts)]
        except (OrkasError, OSError) as error:
            raise EmbeddingError(describe_error(error).rstrip(".")) from error


def embedder_for(folders: Folders, environment: Mapping[str, str]) -> Embedder | None:
    return ChosenEmbedder(folders, choice, environment) if (choice := read_choice(folders)) else None
