"""Gets vectors from a provider that has OpenAI's `/embeddings`."""

from collections.abc import Mapping, Sequence

import httpx2

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.http_clients import blocking_client
from orkas_host.base.masking import masked
from orkas_host.providers.embeddings.spec import EmbeddingChoice
from orkas_host.providers.endpoints import Endpoint, Endpoints, check_known
from orkas_host.safety.vault.store import Vault
from orkas_host.search.embedding import Vector

TIMEOUT_SECONDS = 20


def endpoint_named(folders: Folders, name: str, environment: Mapping[str, str]) -> Endpoint:
    (vault := Vault(folders, environment)).learn_secrets()
    check_known([name], usable := {item.name: item for item in Endpoints(vault).usable(environment)})
    if (endpoint := usable[name]).api == "anthropic":
        raise OrkasError("bad_provider", f"{name} speaks Anthropic's API, which gives no vectors.")
    if endpoint.key_env and not endpoint.key:
        raise OrkasError("bad_provider", f"{name} takes its key from {endpoint.key_env}, which is not set.")
    return endpoint


def remote_model_id(endpoint: Endpoint, model: str) -> str:
    return f"{endpoint.base_url} {model}"


def embed(
    folders: Folders, choice: EmbeddingChoice, environment: Mapping[str, str], texts: Sequence[str]
) -> list[Vector]:
    endpoint = endpoint_named(folders, choice.provider, environment)
    # An agent's variables can give a provider another address.
    if remote_model_id(endpoint, choice.model) != choice.id:
        raise OrkasError(
            "bad_provider", f"{endpoint.name} has another address now. Run `orkas embeddings use`."
        )
    body = {"model": choice.model, "input": [*map(masked, texts)], "encoding_format": "float"}
    headers = {"Authorization": f"Bearer {endpoint.key or 'none'}"}
    try:
        with blocking_client(endpoint.base_url, environment, TIMEOUT_SECONDS) as client:
            response = client.post(f"{endpoint.base_url}/embeddings", json=body, headers=headers)
    except httpx2.HTTPError as error:
        cause = str(error) or type(error).__name__
        raise OrkasError("provider_failed", f"The connection to {endpoint.vendor} failed: {cause}") from error
    if not response.is_success:
        detail = masked(" ".join(response.text.split()))[:200]
        raise OrkasError("provider_failed", f"{endpoint.name} has answered {response.status_code}: {detail}")
    return _vectors_in(response, len(texts), endpoint.name)


def _vectors_in(response: httpx2.Response, wanted: int, name: str) -> list[Vector]:
    try:
        data = sorted(response.json()["data"], key=lambda item: item.get("index") or 0)
        vectors: list[Vector] = [[*map(float, item["embedding"])] for item in data]
        if len(vectors) != wanted or not all(vectors):
            raise ValueError(len(vectors))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise OrkasError("provider_failed", f"{name} has not given a vector for each text.") from error
    return vectors
