"""Names an embedding model, and says where it runs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EmbeddingChoice:
    model: str
    provider: str
    """Without a provider, the model's files are in the host's folder of models, under `id`."""
    id: str
    """The id changes with whatever could change the vectors."""

    def __str__(self) -> str:
        return f"{self.model}, {f'from the provider {self.provider}' if self.provider else 'on this machine'}"
