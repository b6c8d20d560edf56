"""Load the user's skills from all tiers."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from orkas_host.base.agent_paths import global_skill_folders
from orkas_host.base.folders import Folders
from orkas_host.base.names import is_name
from orkas_host.base.settings import GLOBAL_SKILLS
from orkas_host.packages.disabled import edit_disabled, read_disabled
from orkas_host.packages.registry import Registry
from orkas_skills.resolver import AgentSkills, Audience, SkillSet, Withdrawn, choose
from orkas_skills.skill import HostedTier, Skill, SkillProblem, SkillSource, T, Tier
from orkas_skills.tiers import BUNDLED_FOLDER, SkillScan, Watch, watch_nothing

if TYPE_CHECKING:
    from orkas_host.search.embedding import SearchOptions

BUNDLED = SkillSource[HostedTier]("marketplace", "marketplace", BUNDLED_FOLDER)


class ProjectSkills(NamedTuple):
    sources: Sequence[SkillSource[HostedTier]] = ()
    withdrawn: Withdrawn = frozenset()


NO_PROJECT = ProjectSkills()


class Library:
    def __init__(
        self, folders: Folders, environment: Mapping[str, str], project: ProjectSkills = NO_PROJECT
    ) -> None:
        self.folders = folders
        self._project = project
        self._environment = environment

    def for_user(self, watch: Watch = watch_nothing) -> SkillSet[Tier]:
        watch(self.folders.settings)
        return self._with_all_tiers(watch, "user")

    def for_commander(self, watch: Watch) -> SkillSet[Tier]:
        return self._with_all_tiers(watch, "agents")

    def global_sources(self) -> list[SkillSource[Tier]]:
        """Return other agents' own skill folders, which are read in place."""
        folders = global_skill_folders(self._environment) if GLOBAL_SKILLS.read(self.folders) else {}
        return [SkillSource("global", f"global:{label}", folder) for label, folder in folders.items()]

    def for_agents(
        self, watch: Watch = watch_nothing, private: Sequence[SkillSource[HostedTier]] = ()
    ) -> AgentSkills:
        hosted, problems = self._hosted_sources(watch)
        scan = SkillScan[HostedTier](watch, problems).add_sources([*hosted, *private])
        return SkillSet(scan, read_disabled(self.folders), "agents", self._project.withdrawn)

    def for_agent(self, agent: str) -> AgentSkills:
        """Return what `agent` may use. Its private skills are for itself and the user alone."""
        from orkas_host.memory.paths import MemoryPaths
        from orkas_host.packages.skill_filter import filter_skills
        from orkas_host.safety.permissions.allow_lists import AllowLists
        from orkas_host.safety.permissions.callers import caller
        from orkas_host.safety.permissions.runs import USER

        private = MemoryPaths(self.folders, agent).skill_sources if is_name(agent) else []
        may_see = private and caller(self.folders).casefold() in (USER, agent.casefold())
        skills = self.for_agents(private=private if may_see else ())
        return filter_skills(skills, AllowLists(self.folders).for_agent(agent).skills)

    def for_caller(self, as_agent: str | None = None) -> SkillSet[Tier]:
        """Return what the caller may use. An agent that has an allow-list is held to it in a shell too."""
        if self.folders.allow_lists.exists():
            from orkas_host.safety.permissions.allow_lists import AllowLists
            from orkas_host.safety.permissions.callers import caller

            if AllowLists(self.folders).for_agent(who := caller(self.folders)).skills is not None:
                return self.for_agent(who)
        return self.for_agent(as_agent) if as_agent else self.for_user()

    def search(
        self, skills: SkillSet[T], query: str, limit: int, options: "SearchOptions", index: str = ""
    ) -> list[Skill[T]]:
        """Search `skills`. A command's view of an agent's has its own index, apart from the service's."""
        from orkas_host.search.skills import SkillIndex

        name = index or ("user" if skills.audience == "user" else "shown")
        with closing(SkillIndex[T](self.folders.search, self.index_name(name))) as opened:
            return opened.search(skills, query, limit, options)

    def index_name(self, audience: str) -> str:
        """Each project has indexes of its own, so that work in two does not rewrite one back and forth."""
        scope = self._project.sources[0].project if self._project.sources else None
        return f"{audience}@{scope.id}" if scope else audience

    def build_indexes(self, options: "SearchOptions") -> None:
        """Build the indexes now, so that no agent's first search waits for vectors."""
        sets = {
            "user": self.for_user(),
            "commander": self.for_commander(watch_nothing),
            "agents": self.for_agents(),
        }
        for index, skills in sets.items():
            self.search(skills, "skill", 1, options, index)

    def set_enabled(self, reference: str, *, enabled: bool) -> tuple[Skill[Tier], Skill[Tier] | None]:
        """Enable or disable a skill, and update the links to it. Return it, and what its name means now."""
        from orkas_host.packages.links import SkillLinks

        with edit_disabled(self.folders) as disabled:
            skills = self.for_caller()
            if enabled:  # Undo the disabling of a name, even though another skill now answers to it.
                matches = [skill for skill in skills.matching(reference) if skill.key in disabled]
                skill = skills.admitted(choose(matches, reference)) if matches else skills.find(reference)
                disabled.discard(skill.key)
            else:
                skill = skills.find(reference)
                disabled.add(skill.key)
        SkillLinks(self.folders).refresh()
        return skill, skills.meant_by(skill.name, disabled)

    def _with_all_tiers(self, watch: Watch, audience: Audience) -> SkillSet[Tier]:
        hosted, problems = self._hosted_sources(watch)
        scan = SkillScan[Tier](watch, problems).add_sources([*hosted, *self.global_sources()])
        return SkillSet(scan, read_disabled(self.folders), audience, self._project.withdrawn)

    def _hosted_sources(self, watch: Watch) -> tuple[list[SkillSource[HostedTier]], list[SkillProblem]]:
        watch(self.folders.disabled_skills)
        packages, problems = Registry(self.folders).read_all(watch)
        custom: SkillSource[HostedTier] = SkillSource("custom", "custom", self.folders.custom_skills)
        return [
            *self._project.sources,
            custom,
            BUNDLED,
            *(source for package in packages for source in package.skill_sources),
        ], problems
