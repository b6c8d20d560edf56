"""Reads a command or variables that were typed into a form as a shell would read them."""

import re
import shlex
from itertools import takewhile

from orkas_host.base.errors import OrkasError
from orkas_host.connectors.placeholders import add_braces

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_PART = re.compile(
    r"""(?P<literal>'[^']*'|\\.|\$\{[^}]*\})|(?P<ignored>(?<!\S)#.*|\\\n)"""
    r"""|(?P<operator>&&|\$\(|[;|<>`\n]|(?<!\S)&)|"(?:\\[\s\S]|[^"\\])*"|\$\w+"""
)
_LINE = re.compile(r"""[ \t]*#.*|(?:'[^']*'|"(?:\\[\s\S]|[^"\\])*"|\\[\s\S]|.)+""")
_SUBSTITUTION = re.compile(r"(?<!\\)(\$\(|`)")


def split_command(text: str) -> tuple[list[str], tuple[str, ...]]:
    """Return the `NAME=VALUE` words that lead or precede a command, and the command's own words."""
    *earlier, last = _commands_in(text) or [[]]
    assignments = [word for words in earlier for word in _without_export(words)]
    if not all(map(_ASSIGNMENT.match, assignments)):
        raise _needs_a_shell()
    leading = [*takewhile(_ASSIGNMENT.match, last)]
    return [*assignments, *leading], tuple(last[len(leading) :])


def split_variables(text: str) -> list[str]:
    """Return `NAME=VALUE` or `NAME` for each variable. An unquoted value may have spaces, or be JSON."""
    found = []
    for line in filter(None, map(str.strip, _LINE.findall(text))):
        line = re.sub(r"^export\s+", "", line)
        if re.match(r"""\w+\s*=\s*[{\[]""", line):
            found.append(re.sub(r"\s*=\s*", "=", line, count=1))
            continue
        words = _words_in(re.sub(r"^(\w+)\s+=\s*", r"\1=", line.removesuffix(";")))
        found += words if all(map(_ASSIGNMENT.match, words)) else [" ".join(words)]
    return found


def _without_export(words: list[str]) -> list[str]:
    return words[1:] if words[0] == "export" else words


def _commands_in(text: str) -> list[list[str]]:
    """Split a text where a shell would start another command."""
    commands, start = [], 0
    for part in (each for each in _PART.finditer(text) if each["operator"]):
        if part[0] not in ("&&", ";", "\n"):
            raise _needs_a_shell()
        commands.append(text[start : part.start()])
        start = part.end()
    return [*filter(None, map(_words_in, [*commands, text[start:]]))]


def _words_in(text: str) -> list[str]:
    """Remove quotes and comments, and make a placeholder of each variable that a shell would fill in."""

    def rewritten(part: re.Match[str]) -> str:
        if part["literal"] or part["ignored"]:
            return part["literal"] or ""
        if _SUBSTITUTION.search(part[0]):
            raise _needs_a_shell()
        return add_braces(part[0], anywhere=True)

    try:
        return shlex.split(_PART.sub(rewritten, text))
    except ValueError as error:
        raise OrkasError(
            "bad_connector", f"That cannot be read as a shell would: {str(error).lower()}."
        ) from error


def _needs_a_shell() -> OrkasError:
    problem = "That has several commands, a pipe, a redirection or a command's output."
    return OrkasError("bad_connector", f"{problem} Put those in sh -c '...'.")
