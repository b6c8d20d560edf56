"""Implements the bridge's `Capabilities` on a Host, for one run."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from mcp import MCPError
from mcp.types import INTERNAL_ERROR

from orkas_bridge.capabilities import PromptListing, SkillFiles, SkillListing, ToolListing, ToolReply
from orkas_host.app.host import Host
from orkas_host.base.errors import OrkasError
from orkas_host.base.text import escape_controls
from orkas_host.engine.pipeline import Pipeline
from orkas_host.engine.tools import Call, ProgressCallback
from orkas_host.knowledge.tools import document_names
from orkas_host.packages.links import SkillLinks
from orkas_host.packages.skill_filter import filter_skills
from orkas_host.projects.current import waiting_notice
from orkas_host.safety.permissions.rules import PolicyRule
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.sanitize import sanitize_text
from orkas_host.tools.signatures import READ_SKILL, RUN_SHELL
from orkas_host.tools.skills import permissions
from orkas_host.tools.skills.catalogue import catalogue_for
from orkas_skills import files, frontmatter, manifest, reading
from orkas_skills.errors import SkillError
from orkas_skills.prompts import Template, as_plain_text, prompts_in
from orkas_skills.resolver import AgentSkills
from orkas_skills.skill import HostedTier, Skill


class HostCapabilities:
    def __init__(self, host: Host, run: Run, pipeline: Pipeline) -> None:
        self._host = host
        self._run = run
        self._tokens: dict[str, str] = {}
        self._skills = host.tools.skills_for(run)
        self._access = host.tools.connectors_for(run)
        self._policy = host.tools.policy_for(run)
        self._pipeline = pipeline

    def tools(self) -> list[ToolListing]:
        tools = self._pipeline.signatures
        with suppress(OrkasError, OSError):  # Calling one will say what is wrong.
            tools = [tool for tool in tools if self._policy.is_on_allow_list(tool.name)]
        return [ToolListing(tool.name, tool.description, tool.schema, tool.read_only) for tool in tools]

    async def call(
        self, name: str, arguments: Mapping[str, Any], report_progress: ProgressCallback
    ) -> ToolReply:
        result = await self._pipeline.call(name, self._without_token(arguments), report_progress)
        return ToolReply(result.content_with_data, result.structured, result.is_error)

    def instructions(self, limit: int) -> str:
        self._refresh_links()
        try:
            skills, connectors = self._skills.current(), self._connector_ids()
            return catalogue_for(
                skills,
                self._policy,
                connectors,
                limit,
                documents=self._document_names(),
                shell=RUN_SHELL.name,
                notice=waiting_notice(self._host.folders, self._run.workspace),
            )
        except (OrkasError, OSError) as error:
            return escape_controls(
                f"The user's skills are unavailable. {self._host.tools.describe_failure(error)}"
            )

    def skills(self) -> list[SkillListing]:
        return [
            SkillListing(skill.id, escape_controls(skill.description))
            for skill in self._readable_skills().listed
            if skill.kind == "skill"
        ]

    def prompts(self) -> list[PromptListing]:
        return [*self._prompt_listings()]

    def prompt_text(self, name: str, arguments: str | None) -> str | None:
        prompts = self._usable_prompts(skills := self._readable_skills())
        with suppress(SkillError, StopIteration):
            skill = prompts.get(name) or next(
                each for each in skills.matching(name) if each in prompts.values()
            )
            notes = self._open_to_agent(skill, is_template=arguments is None)
            message = reading.invocation(skills.with_invoked({skill.key}), skill, arguments, *notes)
            return as_plain_text(sanitize_text(message)) if arguments is None else sanitize_text(message)
        return None

    def _open_to_agent(self, skill: Skill[HostedTier], *, is_template: bool) -> list[str]:
        """Let the agent use a skill that its user has invoked, for the rest of the run.

        A template may be fetched ahead of that, so the model proves with a token that it has been given it.
        """
        if not (is_template and skill.manifest.user_only):
            self._host.tools.note_invoked(self._run, skill.key)
            return []
        token = self._tokens.setdefault(skill.key, os.urandom(4).hex())
        return [f"In the tools' `skill` argument, call it {skill.id}#{token}."]

    def _without_token(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        skill, _, token = str(arguments.get("skill")).partition("#")
        for key in (key for key, known in self._tokens.items() if known == token):
            self._host.tools.note_invoked(self._run, key)
            return {**arguments, "skill": skill}
        return arguments

    def _prompt_listings(self) -> Iterator[PromptListing]:
        for name, skill in self._usable_prompts(self._readable_skills()).items():
            with suppress(SkillError):
                hint = Template.of(manifest.read_text(skill.file)).hint
                yield PromptListing(name, escape_controls(skill.description), escape_controls(hint))

    def _usable_prompts(self, skills: AgentSkills) -> dict[str, Skill[HostedTier]]:
        rules, found = self._policy.rules(), prompts_in(skills).items()
        return {name: skill for name, skill in found if self._may_read(rules, skills, skill, skill.file)}

    def skill_files(self, id: str, max_files: int) -> SkillFiles | None:
        skills = self._readable_skills()
        try:
            skill = skills.get(id)
            _, body = frontmatter.split(manifest.read_text(skill.file))
            rules = self._policy.rules()
        except (SkillError, OrkasError):
            return None
        if not self._may_read(rules, skills, skill, skill.file):
            return None
        found = dict(islice(files.walk(skills, skill, skill.folder), max_files + 1))
        if len(found) > max_files or found.pop(skill.file.name, None) is None:
            return None
        allowed = {name: path for name, path in found.items() if self._may_read(rules, skills, skill, path)}
        return SkillFiles(skill.file.read_bytes(), body, allowed)

    def _connector_ids(self) -> list[str]:
        with suppress(OrkasError, OSError):  # Using one will say what is wrong.
            return [connector.id for connector in self._access.searchable()]
        return []

    def _document_names(self) -> list[str]:
        with suppress(OrkasError, OSError):
            return document_names(self._host.folders, self._policy)
        return []

    def _refresh_links(self) -> None:
        """Bring linked skills up to date, since no command runs when the user edits a custom one."""
        with suppress(OrkasError, OSError):  # `orkas doctor` says what is wrong.
            SkillLinks(self._host.folders).refresh()

    def _may_read(
        self, rules: list[PolicyRule], skills: AgentSkills, skill: Skill[HostedTier], file: Path
    ) -> bool:
        """Apply the rules on `read_skill`, so that reading a resource is no way around them."""
        if not rules:
            return True
        _, resolved = permissions.resolve_arguments(skills, skill, "path", file.resolve())
        return self._policy.allows_without_asking(
            rules, Call("", READ_SKILL.name, {"skill": skill.id}, resolved)
        )

    def _readable_skills(self) -> AgentSkills:
        try:
            skills = self._skills.current()
            return skills if self._policy.is_on_allow_list(READ_SKILL.name) else filter_skills(skills, ())
        except (OrkasError, OSError) as error:
            raise MCPError(code=INTERNAL_ERROR, message=self._host.tools.describe_failure(error)) from error
