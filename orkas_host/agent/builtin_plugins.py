"""The built-in plugins. Unlike third-party ones, they also get a `PluginContext`."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from anyio.to_thread import run_sync

from orkas_host.agent import limit_plugins, plugin_configs
from orkas_host.agent.actor_config import chosen_endpoints
from orkas_host.agent.install_tools import InstallTools
from orkas_host.agent.plugin_context import PluginContext, result_token_limit
from orkas_host.base.folders import Folders
from orkas_host.base.settings import EVOLUTION, MEMORY
from orkas_host.context.instructions import instructions_for
from orkas_host.engine.events import Noted
from orkas_host.engine.scopes import BuiltinScope
from orkas_host.evolution.competence import Competence
from orkas_host.evolution.history import ReflectionHistory
from orkas_host.groupchat import roles
from orkas_host.groupchat.bus import ActorJournal
from orkas_host.groupchat.dispatch_tools import Dispatcher, plan_hand_back
from orkas_host.groupchat.members import Members
from orkas_host.groupchat.worktrees import worktree_permissions
from orkas_host.knowledge.tools import document_names
from orkas_host.memory.paths import MemoryPaths
from orkas_host.memory.tools import MemoryTools
from orkas_host.projects.current import waiting_notice
from orkas_host.providers.remote import RemoteProvider
from orkas_host.safety.permissions.allow_lists import AllowLists
from orkas_host.safety.permissions.runs import COMMANDER, Run
from orkas_host.safety.vault.store import Vault
from orkas_host.tools import signatures as names
from orkas_host.tools.files.read_tool import FileReadTool
from orkas_host.tools.files.search_tools import FileSearchTools
from orkas_host.tools.files.write_tools import FileWriteTools
from orkas_host.tools.skills.catalogue import CONNECTORS, DOCUMENTS, catalogue_for, describe_list
from orkas_host.tools.workspace import SHELL_AND_JOB_TOOLS


def section(scope: BuiltinScope, config: plugin_configs.SectionConfig, context: PluginContext) -> None:
    scope.section(config.text.strip())


def role(scope: BuiltinScope, config: plugin_configs.EmptyConfig, context: PluginContext) -> None:
    journal = context.journal
    if journal.actor.id:
        scope.section(roles.member_prompt(journal.actor, journal.bus.id))
    if journal.actor.can_hold_floor:
        scope.add_builtin_tool(names.HAND_BACK, partial(plan_hand_back, journal))
    if context.member:
        scope.section(f"The user's instructions for you:\n{context.member.instructions}", "member")


def dispatching(scope: BuiltinScope, config: plugin_configs.EmptyConfig, context: PluginContext) -> None:
    if context.journal.actor.name != COMMANDER:
        return
    members = Members(context.services.folders)
    tools = (names.DISPATCH_TO, names.RUN_WORKER, names.HAND_OFF_TO)
    if any(context.policy.is_on_allow_list(each.name) for each in tools):
        scope.section(roles.commander_prompt(members.all(), AllowLists(context.services.folders)))
    dispatcher = Dispatcher(
        context.journal.bus,
        members,
        partial(worktree_permissions, context.sandbox, is_remote=bool(context.journal.bus.room.opened.on)),
    )
    scope.add_builtin_tool(names.DISPATCH_TO, dispatcher.plan_dispatch)
    scope.add_builtin_tool(names.RUN_WORKER, dispatcher.plan_worker)
    scope.add_builtin_tool(names.HAND_OFF_TO, dispatcher.plan_hand_off)


async def instructions(
    scope: BuiltinScope, config: plugin_configs.InstructionsConfig, context: PluginContext
) -> None:
    of_project = await context.workspace.instructions(config.files, config.characters)
    scope.section(instructions_for(context.services.folders, config.files, config.characters, of_project))


async def skills(scope: BuiltinScope, config: plugin_configs.SkillsConfig, context: PluginContext) -> None:
    sandbox, seconds = context.sandbox, plugin_configs.ShellConfig().job_seconds
    current = await run_sync(sandbox.skills.current)
    notice = waiting_notice(sandbox.folders, sandbox.run.workspace)
    scope.section(
        catalogue_for(current, context.policy, (), config.characters, shell=names.BASH.name, notice=notice)
    )
    planners = context.services.tools.skill_planners(sandbox.run, sandbox.skills, context.executor, seconds)
    scope.add_builtin_tools(planners)


def connectors(scope: BuiltinScope, config: plugin_configs.EmptyConfig, context: PluginContext) -> None:
    access = context.services.tools.connectors_for(context.sandbox.run)
    scope.section(describe_list(CONNECTORS, [each.id for each in access.searchable()], 2000).strip())
    scope.add_builtin_tools(context.services.tools.connector_planners(access))


def knowledge(scope: BuiltinScope, config: plugin_configs.EmptyConfig, context: PluginContext) -> None:
    scope.add_builtin_tools(context.services.tools.knowledge_planners(context.sandbox.run))
    documents = document_names(context.services.folders, context.policy)
    scope.section(describe_list(DOCUMENTS, documents, 500).strip())


async def memory(scope: BuiltinScope, config: plugin_configs.EmptyConfig, context: PluginContext) -> None:
    """A worker gets no memory, so that it starts fresh."""
    run, folders = context.sandbox.run, context.services.folders
    if MEMORY.read(folders) and context.journal.actor.joined.role in ("member", "stand-in"):
        tools = MemoryTools(folders, run.agent, context.services.tools.search_options_for(run))
        scope.section(await run_sync(tools.snapshot))
        scope.add_builtin_tool(names.REMEMBER, tools.plan_remember)
        scope.add_builtin_tool(names.FORGET, tools.plan_forget)
        scope.add_builtin_tool(names.SEARCH_MEMORY, tools.plan_search)


def competence(scope: BuiltinScope, config: plugin_configs.EmptyConfig, context: PluginContext) -> None:
    scope.section(competence_section(context.services.folders, context.sandbox.run, context.journal))


def competence_section(folders: Folders, run: Run, journal: ActorJournal) -> str:
    """Return what reflection has learned, and tell the user of the changes that they have not seen."""
    if run.parent or not EVOLUTION.read(folders):
        return ""
    paths = MemoryPaths(folders, run.agent)
    if changed := ", ".join(each.file for each in ReflectionHistory(paths).take_unshown()):
        journal.add(Noted(f"Reflection has changed {changed}. To see or undo that: orkas reflect log"))
    return Competence.read(paths).prompt_section


def files(scope: BuiltinScope, config: plugin_configs.EmptyConfig, context: PluginContext) -> None:
    workspace, journal = context.workspace, context.journal
    reader = FileReadTool(workspace, journal, partial(result_token_limit, journal, context.provider))
    writer, finder = FileWriteTools(workspace, journal), FileSearchTools(workspace, context.policy.rules)
    scope.add_builtin_tool(names.READ_FILE, reader.plan)
    scope.add_builtin_tool(names.EDIT_FILE, writer.plan_edit)
    scope.add_builtin_tool(names.WRITE_FILE, writer.plan_write)
    scope.add_builtin_tool(names.STAT_FILE, finder.plan_stat)
    scope.add_builtin_tool(names.SEARCH_FILES, finder.plan_search)
    scope.add_builtin_tool(names.GREP_FILES, finder.plan_grep)


def shell(scope: BuiltinScope, config: plugin_configs.ShellConfig, context: PluginContext) -> None:
    scope.add_builtin_tools([(each, context.workspace.planner(each)) for each in SHELL_AND_JOB_TOOLS])


def install_tools(scope: BuiltinScope, config: plugin_configs.EmptyConfig, context: PluginContext) -> None:
    tools = InstallTools(context.sandbox)
    scope.add_builtin_tool(names.INSTALL_PACKAGE, tools.plan_package)
    scope.add_builtin_tool(names.INSTALL_DEPENDENCIES, tools.plan_dependencies)
    scope.add_builtin_tool(names.ADD_CONNECTOR, tools.plan_connector)
    scope.add_builtin_tool(names.SAVE_SKILL, tools.plan_skill)


async def workspace(scope: BuiltinScope, config: plugin_configs.EmptyConfig, context: PluginContext) -> None:
    run = context.sandbox.run
    attached = f" The user has attached: {', '.join(run.attachments)}" if run.attachments else ""
    scope.section(f"{await context.workspace.describe()} Today is {time.strftime('%F')}.{attached}")


async def providers(
    scope: BuiltinScope, config: plugin_configs.ProvidersConfig, context: PluginContext
) -> None:
    environment = context.sandbox.run.environment
    for endpoint in await run_sync(
        chosen_endpoints, Vault(context.services.folders, environment), config, environment
    ):
        remote = RemoteProvider(endpoint, environment, context.services.known_endpoints)
        scope.add_candidate(remote.candidate)
        scope.on_close(remote.aclose)


PLUGINS: dict[str, Callable[[BuiltinScope, Any, PluginContext], object]] = {
    "section": section,
    "rules": section,
    "manner": section,
    "role": role,
    "instructions": instructions,
    "skills": skills,
    "connectors": connectors,
    "knowledge": knowledge,
    "files": files,
    "shell": shell,
    "acquiring": install_tools,
    "dispatching": dispatching,
    "workspace": workspace,
    "competence": competence,
    "memory": memory,
    "providers": providers,
    "results": limit_plugins.results,
    "repeats": limit_plugins.repeats,
    "budget": limit_plugins.budget,
    "compaction": limit_plugins.compaction,
}
