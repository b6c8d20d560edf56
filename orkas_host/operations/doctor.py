"""The checks and repairs of `orkas doctor`."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from orkas_host.agent.profiles import entry_point_of, load_profile
from orkas_host.base.disk import keep_reserve, release_reserve
from orkas_host.base.errors import OrkasError, code_of, describe_error
from orkas_host.base.folders import Folders
from orkas_host.groupchat.members import Members
from orkas_host.knowledge.sources import added_paths
from orkas_host.operations import agent_connections, memory_files, server_moves
from orkas_host.operations.agent_connections import AgentConnection
from orkas_host.packages.hooks import has_secrets_hook, write_secrets_hook
from orkas_host.packages.library import Library
from orkas_host.packages.links import SkillLinks
from orkas_host.packages.secrets import PackageSecrets
from orkas_host.projects.current import project_at
from orkas_host.providers.embeddings.choice import NONE_CHOSEN, embedder_for
from orkas_host.providers.endpoints import Endpoints, check_known
from orkas_host.safety.guard.repos import find_repo
from orkas_host.safety.permissions.allow_lists import AllowLists
from orkas_host.safety.permissions.grants import FOLDER, Grants
from orkas_host.safety.permissions.rules import read_rules
from orkas_host.safety.process.spawn import run_pkg
from orkas_host.safety.sandbox.backends.choice import BackendChoice, choose_backend
from orkas_host.safety.sandbox.backends.self_test import Finding, run_self_test
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.sandbox.spec import UNCONFINED
from orkas_host.safety.sandbox.temp_folders import is_space_short, reclaim
from orkas_host.safety.vault.store import Vault
from orkas_host.search.embedding import EmbeddingError
from orkas_host.tools.signatures import ALL_SIGNATURES
from orkas_host.tools.skills import permissions


@dataclass(frozen=True)
class DoctorReport:
    choice: BackendChoice
    findings: list[Finding]
    problems: list[str]
    notes: list[str]
    repaired: list[str]
    connections: list[AgentConnection]


def run_checks(folders: Folders, workspace: Path, *, repair: bool = False, yes: bool = False) -> DoctorReport:
    problems: list[str] = []
    repaired = _repair_stored_files(folders, problems) if repair else []
    choice = choose_backend(folders)
    findings = _try_confinement(folders, choice, problems)
    notes = _workspace_notes(ProtectedPaths(folders, os.environ), str(workspace))
    if project := project_at(folders, workspace):
        (problems if project.problem else notes).extend(filter(None, [project.problem or project.notice]))
    if is_space_short(folders):
        notes.append(f"The disk of {folders.cache} is nearly full. Free some space there.")
    with _reported_in(problems):
        notes += _rule_notes(folders)
        notes += [
            f"Grant {grant.id} gives nothing, since {grant.subject} is gone or has become a link."
            for grant in Grants(folders).all()
            if grant.kind == FOLDER and not _is_real_folder(grant.subject)
        ]
    with _reported_in(problems):
        _check_profile(folders)
    try:
        _check_vault(folders, problems, notes, repair=repair)
    except (OrkasError, OSError) as error:
        (notes if code_of(error) == "vault_locked" else problems).append(describe_error(error))
    try:
        notes += _search_notes(folders)
    except (OrkasError, OSError, EmbeddingError) as error:
        problems.append(f"Searches or the memory do not work as they should: {describe_error(error)}")
    has_packages = folders.packages.exists() or folders.markets.exists()
    packages = _check_packages(repair=repair, yes=yes) if has_packages else {}
    problems += packages.get("problems", [])
    notes += packages.get("notes", [])
    notes += [f"Files that may be yours are kept in {each}" for each in packages.get("kept", [])]
    connections: list[AgentConnection] = []
    with _reported_in(problems):
        connections = _check_agents(folders, problems, notes)
    with _reported_in(problems):
        server_moves.check_agent_configs(problems, notes)
    keep_reserve(folders)
    repaired += packages.get("repaired", [])
    return DoctorReport(choice, findings, [*dict.fromkeys(problems)], notes, repaired, connections)


@contextmanager
def _reported_in(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except (OrkasError, OSError) as error:
        problems.append(describe_error(error))


def _try_confinement(folders: Folders, choice: BackendChoice, problems: list[str]) -> list[Finding]:
    if choice.backend is UNCONFINED:
        problems.append("Nothing confines scripts, so each run of one needs your approval.")
    try:
        findings = run_self_test(folders, choice.backend)
    except OSError as error:
        problems.append(f"The confinement could not be tried. {describe_error(error)}")
        return []
    if choice.backend is not UNCONFINED:
        failed = (each for each in findings if each.kind in ("guarantee", "work") and not each.is_as_expected)
        problems += [f"A script {'can' if each.succeeded else 'cannot'} {each.action}." for each in failed]
    return findings


def _repair_stored_files(folders: Folders, problems: list[str]) -> list[str]:
    """Repair the grants and the vault, before the checks read them. This also frees space for repairs."""
    emptied = reclaim(folders)
    repaired = [f"Deleted the temp files in {path}, since the disk is nearly full." for path in emptied]
    release_reserve(folders)
    for repair in (Grants(folders).file.repair, Vault(folders, os.environ).repair):
        with _reported_in(problems):
            repaired += repair()
    return repaired


def _check_agents(folders: Folders, problems: list[str], notes: list[str]) -> list[AgentConnection]:
    connections = list(agent_connections.connections(folders))
    problems += [
        f"{each.agent} is not connected by {each.path}: {each.fault}. Next: orkas connect {each.agent}"
        for each in connections
        if each.fault
    ]
    if connections and not agent_connections.bridge_answers(folders):
        problems.append(f"The bridge does not answer. Its log is in {folders.logs}.")
    AllowLists(folders).all()
    _check_members(folders, problems)
    SkillLinks(folders).refresh()
    replaced = (link for link in SkillLinks(folders).all() if link.is_taken)
    notes += [f"{link.path} is no longer a link to {link.name}." for link in replaced]
    return connections


def _search_notes(folders: Folders) -> list[str]:
    embedder = embedder_for(folders, os.environ)
    if embedder:
        embedder.embed(["A trial"])
    memory_files.check_readable(folders)
    gone = (path for path in added_paths(folders) if not os.path.exists(path))
    notes = [f"{path} is in the knowledge base, and is gone." for path in gone]
    return notes if embedder else [NONE_CHOSEN, *notes]


def _check_members(folders: Folders, problems: list[str]) -> None:
    providers = partial(Endpoints(Vault(folders, os.environ)).listed, os.environ)
    for member in Members(folders).all():
        if member.cli and not shutil.which(member.cli):
            problem = f"The member {member.name} runs as {member.cli}, which is not on the PATH."
            problems.append(f"{problem} Install it, or run: orkas agent remove {member.name}")
        if member.provider and member.provider not in providers():
            problems.append(f"The member {member.name} has the provider {member.provider}, which is gone.")


def _check_profile(folders: Folders) -> None:
    for row in (each for each in load_profile(folders, "run", {}) if each.enabled):
        if not row.is_builtin:
            entry_point_of(row)
        elif row.plugin == "providers" and (use := row.config.get("use")):
            check_known(use, Endpoints(Vault(folders, os.environ)).listed(os.environ))


def _check_vault(folders: Folders, problems: list[str], notes: list[str], *, repair: bool) -> None:
    secrets = PackageSecrets(folders, vault := Vault(folders, os.environ))
    for package in dict([*secrets.hosts()]):
        if has_secrets_hook(folders, package):
            continue
        if repair:
            write_secrets_hook(folders, package)
        else:
            problems.append(f"The commands of {package} may not get its secrets. Next: orkas doctor --repair")
    advice = "Remove it, and add it again." if repair else "Next: orkas doctor --repair"
    problems += [f"The vault's entry {name} is damaged. {advice}" for name in vault.damaged_entries()]
    if vault.file.read() and not vault.file.read_spare():
        problems.append(f"The spare {vault.file.spare} is damaged or missing. Next: orkas doctor --repair")
    if place := vault.key_location():
        notes.append(f"The vault's key is {place[1]}.")


def _check_packages(*, repair: bool, yes: bool) -> dict[str, list[str]]:
    flags = [flag for flag, is_set in (("--repair", repair), ("--yes", yes)) if is_set]
    fields = json.loads(run_pkg(["doctor", "--json", *flags], os.environ) or b"{}")
    if "problems" not in fields:
        return {"problems": [fields.get("error", {}).get("message", "`orkas pkg doctor` did not finish.")]}
    return {key: fields[key] for key in ("problems", "notes", "kept", "repaired")}


def _workspace_notes(protected: ProtectedPaths, workspace: str) -> list[str]:
    if reason := protected.why_not_grantable(workspace):
        return [f"Scripts cannot use this folder as a workspace: {reason}."]
    if workspace in protected.homes:
        return ["In the home folder, scripts get no hidden file, and create files in subfolders only."]
    if (repo := find_repo(workspace)) and repo != workspace:
        return [f"For git to work here, scripts need a grant of the repo, {repo}."]
    return []


def _rule_notes(folders: Folders) -> list[str]:
    rules = read_rules(folders, ALL_SIGNATURES)
    skills = Library(folders, {}).for_agents()
    arguments = [
        permissions.resolve_arguments(skills, skill, "", None)[1]["skill"] for skill in skills.everything
    ]
    return [
        f"Rule {rule.number} names no skill that is installed. A whole package is written as NAME:*."
        for rule in rules
        if "skill" in rule.arguments
        and not any(
            rule.matches_argument("skill", argument.names, argument.aliases) for argument in arguments
        )
    ]


def _is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and os.path.realpath(path) == path
