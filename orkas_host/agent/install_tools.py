"""The tools that add a package, a connector or a skill. Each call asks, and no rule can allow it."""

import os
from collections.abc import Mapping, Sequence
from functools import partial

from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import masked
from orkas_host.base.settings import BUILD_SECONDS
from orkas_host.connectors import placeholders, store
from orkas_host.connectors.config import ConnectorConfig, transport_of, validate_config
from orkas_host.connectors.containers import with_container_variables, with_engine_address
from orkas_host.connectors.display import describe_config, describe_offered
from orkas_host.connectors.store import Connectors, custom_id
from orkas_host.connectors.working_directory import with_working_directory
from orkas_host.engine.tools import Plan, ProgressCallback, ResolvedArgument, ToolResult
from orkas_host.packages import custom_skills, messages
from orkas_host.packages.library import Library
from orkas_host.packages.registry import BUILDS_FOR, Registry
from orkas_host.safety.process.spawn import start_pkg
from orkas_host.safety.sandbox.backends.choice import choose_backend
from orkas_host.safety.sandbox.messages import describe_build_sandbox
from orkas_host.safety.vault.store import Vault
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.execution.capture import capture, result_of
from orkas_host.tools.execution.outputs import SavedOutputs
from orkas_host.tools.files.paths import SandboxedPath, text_in
from orkas_host.tools.skills.permissions import detailed_permission

MAX_SCRIPTS_BYTES = 200_000


class InstallTools:
    def __init__(self, sandbox: AgentSandbox) -> None:
        self._sandbox = sandbox
        self._folders = sandbox.folders
        self._run = sandbox.run

    async def plan_package(self, source: str, ref: str = "", skills: Sequence[str] = ()) -> Plan:
        options = [f"--ref={ref}"] if ref else []
        options += [f"--skill={skill}" for skill in skills]
        question = f"Install {source} for all your agents, and put its commands on your PATH?"
        install = partial(self._run_pkg, ["install", "--no-deps", *options, "--", source])
        return Plan(install, permissions=(detailed_permission("package", question),))

    async def plan_dependencies(self, package: str, add: Sequence[str] = ()) -> Plan:
        record = (await run_sync(Registry(self._folders).get, package)).record
        details = [
            f"{package}, from {record.release.origin.source}, needs:",
            *messages.describe_declarations(record.declarations),
            *(f"  to be added: {each}" for each in add),
            describe_build_sandbox((await run_sync(choose_backend, self._folders)).backend),
            *(["It brings these MCP servers:"] if record.waiting_servers else ()),
            *describe_offered(package, {server.name: server.config for server in record.waiting_servers}),
        ]
        arguments = ["deps", "--yes", *(f"--add={each}" for each in add), "--", package]
        permission = detailed_permission("package", f"Install the dependencies of {package}?", details)
        install = partial(self._run_pkg, arguments)
        return Plan(install, {"package": ResolvedArgument((package,))}, (permission,))

    async def plan_connector(
        self,
        name: str,
        command: Sequence[str] = (),
        env: Mapping[str, str] = {},
        url: str = "",
        headers: Mapping[str, str] = {},
    ) -> Plan:
        if bool(command) == bool(url) or (env and url) or (headers and command):
            raise OrkasError("bad_connector", "Give a command with its env, or a url with its headers.")
        transport = transport_of(url) if url else "stdio"
        config = validate_config(
            ConnectorConfig(transport, tuple(command), dict(env), url=url, headers=dict(headers))
        )
        if command:
            config = with_engine_address(with_container_variables(config), self._run.environment)
            config = with_working_directory(config, self._run.workspace)
        connectors = Connectors(self._folders, Vault(self._folders, self._run.environment))
        id = custom_id(name)
        if any(each.id == id for each in connectors.all()):
            raise OrkasError("name_taken", f"There is a connector {id}. Only the user can replace it.")
        taken = [f"It would get your variable {each}." for each in placeholders.placeholder_names(config)]
        rights = " It would run with your workspace, and ask about each host." if command else ""
        question = f"Add {id} for all your agents?{rights}"
        permission = detailed_permission("new connector", question, [*describe_config(config), *taken])

        def add() -> ToolResult:
            store.save(connectors, id, config, self._run.environment.get("PATH", ""))
            return ToolResult(f"Added {id}. search_connector_tools lists its tools.")

        return Plan(lambda _progress: run_sync(add), permissions=(permission,))

    async def plan_skill(
        self, name: str, description: str, instructions: str, scripts: Sequence[str] = ()
    ) -> Plan:
        spec = await run_sync(self._sandbox.build)
        files = [SandboxedPath.of(each, spec) for each in scripts]
        texts = {
            os.path.basename(each.real): text_in(await run_sync(each.read), each.typed).text for each in files
        }
        if len(texts) < len(files) or sum(map(len, texts.values())) > MAX_SCRIPTS_BYTES:
            limit = f"may have {MAX_SCRIPTS_BYTES:,} characters in all"
            raise OrkasError("bad_skill", f"The scripts need different file names, and {limit}.")
        if file := next((file for file, text in texts.items() if masked(text) != text), None):
            raise OrkasError("bad_skill", f"{file} holds a secret, which every agent could then read.")
        details = [line for file, text in texts.items() for line in (f"scripts/{file}:", *_indented(text))]

        def save() -> ToolResult:
            made = custom_skills.create(Library(self._folders, {}), name, description, instructions, texts)
            return ToolResult(f"Saved the skill {made.folder.name}. read_skill loads it.")

        permission = detailed_permission("skill", f"Save {name} for all your agents?", details)
        return Plan(lambda _progress: run_sync(save), permissions=(permission,))

    async def _run_pkg(self, arguments: Sequence[str], _progress: ProgressCallback) -> ToolResult:
        environment = {**self._run.environment, BUILDS_FOR: self._run.agent}
        start = partial(start_pkg, arguments, self._run.workspace, environment)
        outputs = SavedOutputs(self._folders, self._sandbox.outputs)
        return result_of(await capture(start, 4 * BUILD_SECONDS.read(self._folders), outputs))


def _indented(text: str) -> list[str]:
    return [f"    {line}" for line in text.split("\n")]
