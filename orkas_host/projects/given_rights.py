"""Tell whether a part's code gets a secret or a host, which changed code would take over."""

from functools import cached_property

from orkas_host.base.folders import Folders
from orkas_host.base.names import project_connector_id
from orkas_host.projects.project import Project, ProjectPart
from orkas_skills.skill import PROJECT
from orkas_skills.tiers import Watch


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
            takes_variables = any("$" in text for text in (*entry.command, *entry.env.values()))
        return bool(rights.secrets or rights.hosts or takes_variables) or owner in self._holders

    @cached_property
    def _holders(self) -> str:
        """Return the names of all secrets, and of all who have a grant for the network."""
        self._watch(self._folders.vault)
        self._watch(self._folders.grants)
        if not (self._folders.vault.exists() or self._folders.grants.exists()):
            return ""
        from orkas_host.safety.permissions.grants import Grants  # Slow to import.
        from orkas_host.safety.vault.store import Vault

        owners = (grant.owner or "" for grant in Grants(self._folders).all())
        return "\n".join([*Vault(self._folders, {}).entries(""), *owners])
