"""Slash commands and skills as the user invokes them: by name, and with arguments."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from orkas_skills import frontmatter
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, T

SHELL_LINE = re.compile(
    r"(?<!\S)!`[^`\n]+`|^```!\n(?s:.*?)^```|(?<!\S)!\{(?:[^{}\n]|\{+[^{}\n]*\}+)+\}", re.MULTILINE
)
"""Claude Code and Gemini CLI run such a line, and put its output in its place."""

# OpenCode takes out `$1` and `$ARGUMENTS` first, so this allows for such a placeholder in between.
_ACTIVE_MARK = re.compile(r"!(?=[`$])|(?:(?<![\w`])|(?<=[\dS]))@(?=[~/.]|\S{0,200}?(?:/\.|\$)|\S{200})")
_SPACED = "A space has been put after some ! and @ here, so that your agent does not act on them. Ignore it."
_WHOLE = r"(?P<whole>\$ARGUMENTS\b(?!\[\d)|\{\{args\}\})"
_BY_INDEX = r"\$ARGUMENTS\[(?P<index>\d{1,2})\]"
_BY_NUMBER = r"\$(?P<number>\d)(?!\w|[.,]\d)"


def prompts_in(skills: SkillSet[T]) -> dict[str, Skill[T]]:
    """Return the slash commands and the skills that only the user may invoke, by their shortest names."""
    usable = (skill for skill in skills.everything if skill.state == "active" and skills.admits(skill))
    found = [skill for skill in usable if skill.kind == "command" or skill.manifest.user_only]
    counts = Counter(skill.name for skill in found)
    return {skill.name if counts[skill.name] == 1 else skill.id: skill for skill in found}


@dataclass(frozen=True)
class Template:
    body: str
    hint: str
    names: Sequence[str]
    """The frontmatter's `arguments` give these names to the words."""

    @classmethod
    def of(cls, text: str) -> "Template":
        block, body = frontmatter.split(text)
        fields = frontmatter.read_fields(block, {"argument-hint", "arguments"})
        names = re.findall(r"name:\s*(\w+)", listed := fields.get("arguments", ""))
        return cls(body, fields.get("argument-hint", ""), names or re.findall(r"[A-Za-z_]\w*", listed))

    def filled(self, typed: str | None, *, is_command: bool) -> str:
        """Put in what the user has typed, or else `$ARGUMENTS` and `$1` for an agent that does so itself.

        In a skill that takes no arguments, `$1` is a shell's own.
        """
        words = [f"${number}" for number in range(1, 10)] if typed is None else split_words(typed)
        whole = "$ARGUMENTS" if typed is None else typed.strip()
        by_name = [rf"\$(?P<name>{'|'.join(self.names)})\b"] if self.names else []
        by_number = [_BY_NUMBER] if is_command or self.hint or self.names else []
        choices = "|".join([_WHOLE, _BY_INDEX, *by_name, *by_number])
        placeholder = re.compile(rf'(?P<quote>")?(?:{choices})(?(quote)")')
        if not placeholder.search(self.body):
            return f"{self.body.rstrip()}\n\nARGUMENTS: {whole}" if typed and whole else self.body
        in_shell = [range(*line.span()) for line in SHELL_LINE.finditer(self.body)]

        def value(match: re.Match[str]) -> str:
            meant = words if match["whole"] else words[self._position(match) :][:1]
            if not (meant or match["whole"]):
                return match[0]
            text, quote = whole if match["whole"] else meant[0], match["quote"] or ""
            if typed is None or not any(match.start() in span for span in in_shell):
                return f"{quote}{text}{quote}"
            return shlex.quote(text) if quote or match["whole"] == "{{args}}" else shlex.join(meant)

        return placeholder.sub(value, self.body)

    def _position(self, match: re.Match[str]) -> int:
        """Claude Code has counted `$1` from both one and zero, so a `$0` in the text decides."""
        groups = match.groupdict()
        if groups.get("name"):
            return self.names.index(groups["name"])
        starts_at_zero = any(each["number"] == "0" for each in re.finditer(_BY_NUMBER, self.body))
        return int(groups["index"] or int(groups["number"]) - (0 if starts_at_zero else 1))


def as_plain_text(message: str) -> str:
    """Keep OpenCode from running each !`command` in a template, unconfined, and attaching any @FILE."""
    spaced = _ACTIVE_MARK.sub(r"\g<0> ", message)
    return message if spaced == message else f"{_SPACED}\n{spaced}"


def split_words(typed: str) -> list[str]:
    try:
        return shlex.split(typed)
    except ValueError:  # An apostrophe in prose is no quote.
        return typed.split()
