"""The first page: what is connected, what is not ready, and what runs."""

import os
from collections.abc import Iterator

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.settings import BACKEND
from orkas_host.base.text import pluralize
from orkas_host.client import requests
from orkas_host.connectors.health import ServerHealth
from orkas_host.console.routing import Fields, Name, RequestContext, Routes
from orkas_host.operations import agent_connections, setup
from orkas_host.operations.agent_connections import AgentConnection
from orkas_host.packages.readiness import readiness_for
from orkas_host.packages.registry import Registry
from orkas_host.projects.current import project_at
from orkas_host.providers.endpoints import Endpoints
from orkas_host.safety.permissions.rules import read_rules
from orkas_host.safety.sandbox.backends.choice import choose_backend
from orkas_host.safety.sandbox.spec import UNCONFINED
from orkas_host.tools.signatures import ALL_SIGNATURES

Fault = tuple[str, tuple[str, ...]]
"""A fault is a sentence, and the path of the page that deals with it."""


def overview(context: RequestContext) -> Fields:
    folders, status = context.folders, requests.status(context.folders) or {}
    connected = {each.agent: each for each in agent_connections.connections(folders)}
    names = sorted({*connected, *setup.installed_agents()})
    return {
        "agents": [_agent_fields(name, connected.get(name), status.get("runs", [])) for name in names],
        "faults": [{"text": text, "page": [*map(Name, page)]} for text, page in _faults(context)],
        "jobs": status.get("jobs", []),
        "packages": len(Registry(folders).read_all()[0]),
        "skills": len(context.skills.current().listed),
        "connectors": len(context.connectors.all()),
        "providers": len(Endpoints(context.connectors.vault).listed(os.environ)),
    }


def connect(context: RequestContext, agent: str) -> Fields:
    agent_connections.ensure_connected(context.folders, agent)
    return {"said": f"Connected {agent}. Restart it once."}


def stop_job(context: RequestContext, key: str) -> Fields:
    requests.stop_job(context.folders, key)
    return {"said": "The job has ended."}


def _agent_fields(name: str, connection: AgentConnection | None, runs: list[str]) -> Fields:
    return {
        "name": Name(name),
        "is_connected": bool(connection and not connection.fault),
        "fault": connection and connection.fault,
        "runs": runs.count(connection.runs_as if connection else name),
    }


def _faults(context: RequestContext) -> Iterator[Fault]:
    """Yield the faults of each kind. A file that cannot be read is one, and hides no other."""
    for find in (_faults_of_rights, _faults_of_connectors, _faults_of_packages, _faults_of_skills):
        try:
            yield from find(context)
        except (OrkasError, OSError) as error:
            yield describe_error(error), ()


def _faults_of_rights(context: RequestContext) -> Iterator[Fault]:
    backend = context.cached(
        "backend", BACKEND.read(context.folders), lambda: choose_backend(context.folders).backend
    )
    if backend is UNCONFINED:
        yield "Nothing confines scripts, so each run of one asks. `orkas doctor` says why.", ()
    read_rules(context.folders, ALL_SIGNATURES)
    if (project := project_at(context.folders, context.workspace)) and (
        text := project.problem or project.notice
    ):
        yield text, ("projects",)


def _faults_of_connectors(context: RequestContext) -> Iterator[Fault]:
    if context.connectors.vault.has_unknown_secrets:
        advice = (
            "Run `orkas secret unlock` for your agents, and start the console in a terminal, where it asks."
        )
        yield f"The console cannot open the vault. {advice}", ()
    for each in context.connectors.all():
        if each.enabled and (failure := ServerHealth(context.folders, each.id).failure(each.revision)):
            yield failure.partition("\n")[0], ("connectors", each.id)


def _faults_of_packages(context: RequestContext) -> Iterator[Fault]:
    for package in Registry(context.folders).read_all()[0]:
        if package.record.enabled and package.is_waiting:
            yield f"The dependencies or servers of {package.name} wait for your consent.", ("packages",)


def _faults_of_skills(context: RequestContext) -> Iterator[Fault]:
    """A missing library is no fault, since it is installed at the skill's first use."""
    skills = context.skills.current()
    if skills.problems:
        yield f"{pluralize(len(skills.problems), 'skill')} cannot be loaded.", ("skills",)
    unmet = readiness_for(context.folders).unmet_by_skill(skills.listed)
    for skill in skills.listed:
        if needs := [need.name for need in unmet[skill.key] if not need.is_package]:
            yield f"The skill {skill.id} may need {', '.join(needs)}.", ("skills", skill.qualified_id)


ROUTES: Routes = {"GET /overview": overview, "POST /agents/connect": connect, "POST /jobs/stop": stop_job}
