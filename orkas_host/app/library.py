"""The user's skills: the four tiers put together, and the changes that a user makes to them."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from orkas_host.base.atomic import staged
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, private
from orkas_host.base.locks import locked
from orkas_host.base.settings import GLOBAL_SKILLS
from orkas_host.base.stored import expect, read_stored, write_stored
from orkas_host.packages.registry import Registry
from orkas_skills import files
from orkas_skills.interop import global_shelves
from orkas_skills.manifest import FILE_NAME
from orkas_skills.names import normalise
from orkas_skills.resolver import AgentSkills, SkillSet, choose
from orkas_skills.skill import HostedTier, Problem, Shelf, Skill, T, Tier
from orkas_skills.tiers import BUNDLED, Stock, Watch, ignore

DISABLED_FORMAT = 1


class Library:
    def __init__(self, folders: Folders, environment: Mapping[str, str]) -> None:
        self._folders = folders
        self._environment = environment

    def for_user(self) -> SkillSet[Tier]:
        hosted, problems = self._hosted_shelves(ignore)
        others = global_shelves(self._environment) if GLOBAL_SKILLS.read(self._folders) else []
        stock = Stock[Tier](problems=problems).take([*hosted, *others])
        return SkillSet(stock, self._disabled(), "user")

    def for_agents(self, watch: Watch = ignore) -> AgentSkills:
        watch(self._folders.disabled_skills.parent)
        hosted, problems = self._hosted_shelves(watch)
        return SkillSet(Stock[HostedTier](watch, problems=problems).take(hosted), self._disabled(), "agents")

    def search(self, skills: SkillSet[T], query: str, limit: int) -> list[Skill[T]]:
        from orkas_skills.search import Index

        with closing(Index[T](self._folders.search, skills.audience)) as index:
            return index.search(skills, query, limit)

    def set_enabled(self, reference: str, *, enabled: bool) -> Skill[Tier]:
        with locked(self._folders.locks / "skills"):
            disabled = self._disabled()
            matches = self.for_user().matching(reference)
            # To enable a name is to undo disabling it, even though a lower tier now answers to it.
            to_change = [skill for skill in matches if (skill.key in disabled) == enabled]
            skill = choose(to_change or matches, reference)
            self._save_disabled(disabled - {skill.key} if enabled else disabled | {skill.key})
        return skill

    def create(self, name: str, description: str) -> Path:
        name = normalise(name)
        if not name:
            raise OrkasError("bad_name", "A skill's name needs a letter or a digit.")
        with self._new_custom(name) as draft:
            (draft / FILE_NAME).write_text(_template(name, description), encoding="utf-8")
        return self._folders.custom_skills / name

    def adopt(self, reference: str) -> tuple[Skill[Tier], Path, list[str]]:
        """Copy a skill into the custom tier. Also gives the links that led out of its reach."""
        skills = self.for_user()
        skill = choose(skills.matching(reference), reference)
        if skill.tier == "custom":
            raise OrkasError("already_custom", f"{skill.id} is already a custom skill, in {skill.folder}.")
        with self._new_custom(skill.name) as draft:
            skipped = files.copy(skills, skill, draft)
        return skill, self._folders.custom_skills / skill.name, skipped

    @contextmanager
    def _new_custom(self, name: str) -> Iterator[Path]:
        folder = private(self._folders.custom_skills) / name
        with staged(self._folders) as draft, locked(self._folders.locks / "skills"):
            custom = Stock[HostedTier]().take([self._custom_shelf()]).finds
            taken = [find.folder for find in custom if find.name == name] + [folder] * folder.exists()
            if taken:
                raise OrkasError(
                    "name_taken", f"There is already a custom skill {name}. Edit it in {taken[0]}."
                )
            yield draft
            shutil.move(draft, folder)
            if (key := f"custom/{name}") in (disabled := self._disabled()):
                self._save_disabled(disabled - {key})

    def _custom_shelf(self) -> Shelf[HostedTier]:
        return Shelf("custom", "custom", self._folders.custom_skills)

    def _hosted_shelves(self, watch: Watch) -> tuple[list[Shelf[HostedTier]], list[Problem]]:
        packages, problems = Registry(self._folders).read_all(watch)
        return [self._custom_shelf(), BUNDLED, *(package.shelf for package in packages)], problems

    def _disabled(self) -> frozenset[str]:
        try:
            return read_stored(self._folders.disabled_skills, DISABLED_FORMAT, _parse_disabled)
        except FileNotFoundError:
            return frozenset()

    def _save_disabled(self, keys: frozenset[str]) -> None:
        write_stored(self._folders.disabled_skills, DISABLED_FORMAT, {"disabled": sorted(keys)})


def _parse_disabled(fields: dict[str, Any]) -> frozenset[str]:
    return frozenset(expect(str, key) for key in expect(list, fields["disabled"]))


def _template(name: str, description: str) -> str:
    name_text, description_text = (json.dumps(text, ensure_ascii=False) for text in (name, description))
    return (
        f"---\nname: {name_text}\ndescription: {description_text}\n---\n\n# {name}\n\n"
        "Give the steps here. Scripts go in `scripts/`, and long reference material in `references/`.\n"
    )
