"""Computing a file's new text and what to tell the model. Whatever the model cannot see is kept."""

import re
from itertools import product

from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import MASK, masked, secret_spans
from orkas_host.base.text import escape_controls, pluralize

_COPY_EXACTLY = "Copy it exactly, with its spaces."
_BOM = "\ufeff"


def edited(old: str, new: str, everywhere: bool, text: str | None) -> tuple[str, str]:
    if text is None:
        raise OrkasError("no_such_file", "There is no such file. write_file creates one.")
    if not old:
        raise OrkasError("bad_edit", "`old` is empty. Give the text to replace, or use write_file.")
    # Counted in what the model sees, so that whether a guess matches tells nothing of a secret.
    found, usual = len((pattern := _pattern(old)).findall(masked(text))), _line_end(text)
    if found and (found != len(pattern.findall(text)) or _cuts_a_secret(pattern, text)):
        raise OrkasError("bad_edit", f"`old` takes in a {MASK}, which cannot be edited. Edit around it.")
    if not found and (escapes := [each for each in _escapes_in(text) if each in old]):
        raise _ambiguous(escapes[0])
    if found != 1 and not (found and everywhere):
        advice = "Give more of what is around it, or set `all`." if found else _COPY_EXACTLY
        raise OrkasError("bad_edit", f"`old` occurs {found} times. {advice} Nothing was changed.")
    if new.count(MASK) > old.count(MASK) and masked(text) != text:
        raise OrkasError("bad_edit", f"`new` has {MASK}, which is not the real value. Edit around it.")
    _check_kept(text, old, new)
    changed = pattern.sub(lambda match: _with_ends(new, _line_end(match[0]) or usual), text)
    return changed, f"Replaced {pluralize(found, 'place')} in"


def replaced(content: str, text: str | None) -> tuple[str, str]:
    if text is None:
        return content, "Created"
    if MASK in content and masked(text) != text:
        raise OrkasError("bad_edit", f"This would put {MASK} in the place of the real value. Use edit_file.")
    _check_kept(text, text, content)
    mark = _BOM if text.startswith(_BOM) else ""
    return mark + _with_ends(content.removeprefix(mark), _line_end(text)), "Replaced"


def _cuts_a_secret(pattern: re.Pattern[str], text: str) -> bool:
    pairs = product(secret_spans(text), pattern.finditer(text))
    return any(start < match.end() and match.start() < end for (start, end), match in pairs)


def _pattern(old: str) -> re.Pattern[str]:
    return re.compile(r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old))))


def _check_kept(text: str, old: str, new: str) -> None:
    for shown in _escapes_in(text):
        if new.count(shown) > old.count(shown):
            raise _ambiguous(shown)


def _escapes_in(text: str) -> set[str]:
    """Return the escapes by which the model is shown the text's control characters."""
    return {
        escape_controls(each) for each in set(text.replace("\r\n", "\n")) if escape_controls(each) != each
    }


def _ambiguous(shown: str) -> OrkasError:
    cause = f"In this file {shown} also shows a control character, so it could mean either"
    return OrkasError("bad_edit", f"{cause}. Edit around it, or use the shell. Nothing was changed.")


def _line_end(text: str) -> str:
    """Return the text's commoner line ending, or nothing if it has none."""
    lines = text.count("\n")
    return "\r\n" if 2 * text.count("\r\n") > lines else "\n" if lines else ""


def _with_ends(text: str, end: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", end) if end else text
