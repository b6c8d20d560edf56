"""Turn a tool's result into text and images for the model, of a size that leaves room for the rest."""

import base64
import io
import json
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from orkas_host.engine.tokens import fitting_length, tokens_in
from orkas_host.engine.tools import Image, ToolResult

MAX_IMAGES = 4
MAX_SIDE = 1568
MAX_PIXELS = 60_000_000
MAX_PNG_BYTES = 400_000


def fit_result(result: ToolResult, tokens: int, outputs: Path) -> ToolResult:
    texts, images = [], list[Image]()
    for block in result.content_with_data:
        if block["type"] == "image" and len(images) < MAX_IMAGES and (image := _reencoded(block["data"])):
            images.append(image)
        else:
            texts.append(_block_text(block))
    text = "\n".join(texts) or ("(An image.)" if images else "(No output.)")
    return ToolResult(truncate_to_file(text, tokens, outputs), result.is_error, images=tuple(images))


def truncate_to_file(text: str, tokens: int, outputs: Path) -> str:
    """Return the text or, if it is too long, its start and end, with the path of a file that has it all."""
    if tokens_in(text) <= tokens:
        return text
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", errors="replace", dir=outputs, prefix="result-", suffix=".txt", delete=False
    ) as file:
        file.write(text)
    head, tail = fitting_length(text, tokens // 2), fitting_length(text[-tokens:][::-1], tokens // 4)
    gap = f"[... all {len(text):,} characters are saved in {file.name} ...]"
    return f"{text[:head]}\n{gap}\n{text[len(text) - tail :]}"


def _block_text(block: Mapping[str, Any]) -> str:
    match block:
        case {"text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"type": "resource_link"}:
            return json.dumps(block, ensure_ascii=False)
    return f"[Left out, since it cannot be shown: {block['type']} {block.get('mimeType', '')}]"


def _reencoded(encoded: str) -> Image | None:
    """Encode an image anew, since one that a provider refuses would fail every later request too."""
    from PIL import Image as pictures  # noqa: N813

    with suppress(Exception):  # Each format's parser has errors of its own.
        picture = pictures.open(io.BytesIO(base64.b64decode(encoded)), formats=("PNG", "JPEG", "GIF", "WEBP"))
        if picture.width * picture.height > MAX_PIXELS:
            return None
        picture.thumbnail((MAX_SIDE, MAX_SIDE))
        flat = pictures.alpha_composite(pictures.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
        for kind in ("png", "jpeg"):
            flat.convert("RGB").save(data := io.BytesIO(), kind)
            if kind == "jpeg" or data.tell() <= MAX_PNG_BYTES:
                return Image(f"image/{kind}", base64.b64encode(data.getvalue()).decode())
    return None
