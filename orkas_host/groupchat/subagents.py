"""Make a member from a plugin's subagent."""

import re

from orkas_host.base.text import shorten
from orkas_host.groupchat.members import MAX_DESCRIPTION, Member
from orkas_host.safety.permissions.allow_lists import Patterns
from orkas_skills import frontmatter, manifest
from orkas_skills.skill import Skill, Tier

_ALWAYS = ("read_skill", "search_skills")
_OUR_TOOLS = {
    "Bash BashOutput KillShell run_shell_command": ("bash", "run_*", "*_job"),
    "Edit MultiEdit NotebookEdit replace": ("edit_file",),
    "Glob LS glob list_directory": ("search_files", "stat_file"),
    "Grep grep_search search_file_content": ("grep_files",),
    "Read NotebookRead read_file read_many_files": ("read_file", "stat_file"),
    "Write write_file": ("write_file",),
    "mcp": ("*_connector_tool*",),
}
"""The keys are Claude Code's and Gemini CLI's names."""


def member_from(name: str, subagent: Skill[Tier]) -> tuple[Member, Patterns]:
    """Return the member, and the tools to which the subagent is limited."""
    block, body = frontmatter.split(manifest.read_text(subagent.file))
    origin = f"These instructions are {subagent.qualified_id}'s. read_skill and run_skill reach its files."
    member = Member(name, f"{body.strip()}\n\n{origin}", shorten(subagent.description, MAX_DESCRIPTION))
    fields = frontmatter.read_fields(block, {"tools", "disallowedtools"})
    allowed, denied = (_our_tools(fields.get(key, "")) for key in ("tools", "disallowedtools"))
    if "tools" not in fields or re.fullmatch(r"\W*\*\W*", fields["tools"]):
        allowed = _our_tools(" ".join(_OUR_TOOLS)) if denied else []
    elif not allowed:
        return member, _ALWAYS
    return member, (*_ALWAYS, *(tool for tool in allowed if tool not in denied)) if allowed else None


def _our_tools(theirs: str) -> list[str]:
    named = {word.partition("__")[0] for word in re.findall(r"\w+", re.sub(r"\(.*?\)", "", theirs))}
    return [
        *dict.fromkeys(
            tool for names, tools in _OUR_TOOLS.items() if named & {*names.split()} for tool in tools
        )
    ]
