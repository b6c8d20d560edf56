"""Tell whether a part's code gets a secret or a host, which changed code would take over."""

import re
from functools import cached_property

from orkas_host.base.folders import Folders
from orkas_host.base.names import project_connector_id
from orkas_host.projects.project import Project, ProjectPart
from orkas_skills.skill import PROJECT
from orkas_skills.tiers import Watch

_VARIABLE = re.compile(r"\$(?!\{?(CLAUDE_PROJECT_DIR|PWD|workspace(Folder|Root))\b)")


class GivenRights:
    def __init__(self, folders: Folders, project: Project, watch: Watch) -> None:
        self._folders = folders
        self._project = project
        self._watch = watch

    def has_any(self, part: ProjectPart) -> bool:
        project = self._project
        if part.kind == "skill":
            rights, owner = project.manifest.skills, project.owner_of(PROJECT)
            takes_variables = False
        else:
            rights = entry = project.manifest.connectors[part.name]
            owner = project_connector_id(project.id, part.name)
            takes_variables = any(map(_VARIABLE.search, (*entry.command, *entry.env.values())))
        return bool(rights.secrets or rights.hosts or takes_variables) or any(
            owner in name for name in self._holders
        )

    @cached_property
    def _holders(self) -> list[str]:
        """Return the vault's entries and the network grants' owners. Each of these names holds its part's."""
        self._watch(self._folders.vault)
        self._watch(self._folders.grants)
        if not (self._folders.vault.exists() or self._folders.grants.exists()):
            return []
        from orkas_host.safety.permissions.grants import Grants  # Slow to import.
        from orkas_host.safety.vault.store import Vault

        owners = (grant.owner or "" for grant in Grants(self._folders).all())
        return [*Vault(self._folders, {}).entries(""), *owners]
