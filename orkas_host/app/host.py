"""The Host holds the behaviour; files hold the state."""

import logging
from typing import Self

from orkas_host.app.library import Library
from orkas_host.base.errors import OrkasError, describe
from orkas_host.base.folders import Folders
from orkas_host.base.text import inert
from orkas_host.engine.tools import Pipeline
from orkas_host.safety.runs import Run
from orkas_host.tools.skills import SkillTools
from orkas_skills.errors import SkillError
from orkas_skills.live import LiveSkills
from orkas_skills.search import Index

log = logging.getLogger(__name__)


class Host:
    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self.skills = LiveSkills(Library(folders, {}).for_agents, Index(folders.search, "agents"))

    def pipeline_for(self, run: Run) -> Pipeline:
        return Pipeline(SkillTools(self.skills, run, self.folders).tools(), explain, inert)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.skills.close()


def explain(error: Exception) -> str:
    if isinstance(error, OrkasError | SkillError | OSError):
        return describe(error)
    log.error("A tool failed", exc_info=error)
    return "The host failed unexpectedly. `orkas service status` shows the user where its log is."
