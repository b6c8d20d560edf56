"""Gets a local model's files, from a model hub by name or from a folder. No code comes with them."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from orkas_host.base.atomic import delete_tree, staging_folder
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.providers.embeddings import local

_SOURCE_PATHS = {
    local.TOKENIZER: ("tokenizer.json",),
    local.MODEL: ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx"),
    local.POOLING: ("1_Pooling/config.json",),
}

Fetch = Callable[[str], Path | None]


def install(folders: Folders, model: str) -> str:
    """Install the model, check that it makes a vector, and return its id."""
    local.require_extra()
    with staging_folder(folders) as work:
        fetch: Fetch = (
            partial(_in_folder, Path(model)) if os.path.isdir(model) else _from_hub(model, work / "hub")
        )
        staging, digest = ensure_private_folder(work / "model"), hashlib.sha256()
        for name, paths in _SOURCE_PATHS.items():
            if found := next(filter(None, map(fetch, paths)), None):
                with shutil.copyfile(found, staging / name).open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            elif name != local.POOLING:
                raise OrkasError("bad_model", f"{model} has no {' or '.join(paths)}. Give a model in ONNX.")
        local.LocalModel(staging).embed("A trial")
        delete_tree(installed := ensure_private_folder(folders.models) / digest.hexdigest()[:16])
        staging.rename(installed)
    return installed.name


def _in_folder(folder: Path, path: str) -> Path | None:
    return folder / path if (folder / path).is_file() else None


def _from_hub(model: str, scratch: Path) -> Fetch:
    from huggingface_hub import hf_hub_download, model_info

    with _downloading(model):
        available = {each.rfilename for each in model_info(model).siblings or ()}

    def fetch(path: str) -> Path | None:
        with _downloading(model):
            return Path(hf_hub_download(model, path, cache_dir=scratch)) if path in available else None

    return fetch


@contextmanager
def _downloading(model: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's, its HTTP client's, or a bad name's.
        cause = " ".join(str(error).split())[:300].rstrip(".")
        advice = "Give a model's name on Hugging Face, as OWNER/NAME, or a folder."
        raise OrkasError("download_failed", f"Cannot download {model}: {cause}. {advice}") from error
