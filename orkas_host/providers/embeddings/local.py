"""Runs a sentence model in the ONNX format with onnxruntime."""

import json
import os
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.search.embedding import Vector

MODEL, TOKENIZER, POOLING = "model.onnx", "tokenizer.json", "pooling.json"
MAX_TOKENS = 256
MAX_UNKNOWN = 0.2
"""A text with more unknown tokens than this share gets no vector, since all such texts would look alike."""

_EXTRA = ("onnxruntime", "tokenizers", "huggingface_hub")


def has_extra() -> bool:
    return all(map(find_spec, _EXTRA))


def require_extra() -> None:
    if not has_extra():
        raise OrkasError(
            "no_extra",
            "A local model needs the extra `vectors`. In the clone, run: pipx install --force '.[vectors]'",
        )


class LocalModel:
    def __init__(self, folder: Path) -> None:
        require_extra()
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Its import would store a device id in the home folder.
        import onnxruntime
        import tokenizers

        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # It would keep cores busy.
        onnxruntime.disable_telemetry_events()
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(folder / TOKENIZER).compile()
            self._session = onnxruntime.InferenceSession(folder / MODEL, options, ["CPUExecutionProvider"])
            pooling = json.loads((folder / POOLING).read_bytes()) if (folder / POOLING).exists() else {}
            self._pools_first_token = bool(pooling.get("pooling_mode_cls_token"))
        except Exception as error:  # Each library has errors of its own.
            raise _failed("does not load", error) from error
        self._truncation = tokenizers.Truncation(MAX_TOKENS)
        self._unknown = {self._tokenizer.token_to_id(each) for each in ("[UNK]", "<unk>")}
        self._inputs = [each.name for each in self._session.get_inputs()]

    def embed(self, text: str) -> Vector | None:
        """Embed one text. A batch's padding would cost more than it saves, and change a quantised result."""
        import numpy as np

        ids = self._tokenizer.encode(text, padding=None, truncation=self._truncation).ids
        if sum(map(self._unknown.__contains__, ids)) > MAX_UNKNOWN * (len(ids) - 2):
            return None
        row = np.array([ids], np.int64)
        inputs = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.zeros_like(row)}
        try:
            [output], *_ = self._session.run(None, {name: inputs[name] for name in self._inputs})
        except Exception as error:
            raise _failed("is no text encoder", error) from error
        if output.ndim > 1:
            output = output[0] if self._pools_first_token else output.mean(axis=0)
        return list(output.tolist())


load_model = lru_cache(maxsize=1)(LocalModel)


def _failed(how: str, error: Exception) -> OrkasError:
    cause = " ".join(str(error).split())[:200]
    return OrkasError("bad_model", f"The model {how} ({cause}). Choose it again with `orkas embeddings use`.")
