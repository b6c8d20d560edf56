"""The host's own plugins. Unlike other makers', they are given the host."""

import platform
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from anyio.to_thread import run_sync

from orkas_host.agent import limit_plugins, plugin_configs
from orkas_host.agent.actor_config import chosen_endpoints
from orkas_host.agent.install_tools import InstallTools
from orkas_host.agent.plugin_context import PluginContext
from orkas_host.base.folders import Folders
from orkas_host.base.settings import EVOLUTION, MEMORY
from orkas_host.context.instructions import instructions_for
from orkas_host.engine.events import Noted
from orkas_host.engine.scopes import BuiltinScope
from orkas_host.engine.tools import Call
from orkas_host.evolution.competence import Competence
from orkas_host.evolution.history import ReflectionHistory
from orkas_host.groupchat import roles
from orkas_host.groupchat.bus import ActorJournal
from orkas_host.groupchat.dispatch_tools import Dispatcher, plan_hand_back
from orkas_host.groupchat.members import Members
from orkas_host.groupchat.worktrees import needs_of_a_worktree
from orkas_host.knowledge.tools import document_names
from orkas_host.memory.paths import MemoryPaths
from orkas_host.memory.tools import MemoryTools
from orkas_host.providers.remote import RemoteProvider
from orkas_host.safety.permissions.allow_lists import AllowLists
from orkas_host.safety.permissions.runs import COMMANDER, Run
from orkas_host.safety.vault.store import Vault
from orkas_host.tools import signatures as names
from orkas_host.tools.files.paths import SandboxedPath
from orkas_host.tools.files.read_tool import FileReadTool
from orkas_host.tools.files.search_tools import FileSearchTools, IsBarred
from orkas_host.tools.files.write_tools import FileWriteTools
from orkas_host.tools.skills.catalogue import catalogue_for, of_connectors, of_knowledge


def section(scope: BuiltinScope, config: plugin_configs.SectionConfig, kit: PluginContext) -> None:
    scope.section(config.text.strip())


def role(scope: BuiltinScope, config: plugin_configs.EmptyConfig, kit: PluginContext) -> None:
    line = kit.journal
    if line.actor.id:
        scope.section(roles.for_other(line.actor, line.bus.id))
    if line.actor.can_hold_floor:
        scope.own_tools([(names.HAND_BACK, partial(plan_hand_back, line))])
    if kit.member:
        scope.section(f"The user's instructions for you:\n{kit.member.instructions}", "member")


def dispatching(scope: BuiltinScope, config: plugin_configs.EmptyConfig, kit: PluginContext) -> None:
    if kit.journal.actor.name != COMMANDER:
        return
    members, tools = Members(kit.host.folders), (names.DISPATCH_TO, names.RUN_WORKER, names.HAND_OFF_TO)
    if any(kit.host.policy_for(kit.workplace.run).offers(each.name) for each in tools):
        scope.section(roles.for_commander(members.all(), AllowLists(kit.host.folders)))
    by = Dispatcher(kit.journal.bus, members, partial(needs_of_a_worktree, kit.workplace))
    scope.own_tools(zip(tools, (by.plan_dispatch, by.plan_worker, by.plan_hand_off), strict=True))


def instructions(scope: BuiltinScope, config: plugin_configs.InstructionsConfig, kit: PluginContext) -> None:
    scope.section(instructions_for(kit.host.folders, kit.workplace.run, config.files, config.characters))


async def skills(scope: BuiltinScope, config: plugin_configs.SkillsConfig, kit: PluginContext) -> None:
    workplace = kit.workplace
    known = await run_sync(workplace.skills.current)
    scope.section(
        catalogue_for(known, kit.host.policy_for(workplace.run), (), config.characters, shell=names.BASH.name)
    )
    scope.own_tools(
        kit.host.skill_planners(
            workplace.run, workplace.skills, kit.executor, plugin_configs.ShellConfig().job_seconds
        )
    )


def connectors(scope: BuiltinScope, config: plugin_configs.EmptyConfig, kit: PluginContext) -> None:
    access = kit.host.access_for(kit.workplace.run)
    scope.section(of_connectors([each.id for each in access.searchable()], 2000).strip())
    scope.own_tools(kit.host.connector_planners(access))


def knowledge(scope: BuiltinScope, config: plugin_configs.EmptyConfig, kit: PluginContext) -> None:
    scope.own_tools(kit.host.knowledge_planners(run := kit.workplace.run))
    scope.section(of_knowledge(document_names(kit.host.folders, kit.host.policy_for(run)), 500).strip())


async def memory(scope: BuiltinScope, config: plugin_configs.EmptyConfig, kit: PluginContext) -> None:
    """A worker has none, since it is to start fresh."""
    run, folders = kit.workplace.run, kit.host.folders
    if MEMORY.read(folders) and kit.journal.actor.joined.role in ("member", "stand-in"):
        own = MemoryTools(folders, run.agent, kit.host.means_for(run))
        scope.section(await run_sync(own.snapshot))
        scope.own_tools(
            [
                (names.REMEMBER, own.plan_remember),
                (names.FORGET, own.plan_forget),
                (names.SEARCH_MEMORY, own.plan_search),
            ]
        )


def competence(scope: BuiltinScope, config: plugin_configs.EmptyConfig, kit: PluginContext) -> None:
    scope.section(what_was_learned(kit.host.folders, kit.workplace.run, kit.journal))


def what_was_learned(folders: Folders, run: Run, line: ActorJournal) -> str:
    """For the prompt. The user is told of the changes that they have not been shown."""
    if run.parent or not EVOLUTION.read(folders):
        return ""
    mind = MemoryPaths(folders, run.agent)
    if changed := ", ".join(each.file for each in ReflectionHistory(mind).take_unshown()):
        line.add(Noted(f"Reflection has changed {changed}. To see or undo that: orkas reflect log"))
    return Competence.of(mind).section


def files(scope: BuiltinScope, config: plugin_configs.EmptyConfig, kit: PluginContext) -> None:
    writer, finder = (
        FileWriteTools(kit.workplace, kit.journal),
        FileSearchTools(kit.workplace, partial(_barring, kit)),
    )
    scope.own_tools(
        [
            (names.READ_FILE, FileReadTool(kit.workplace, kit.journal, kit.room_for_a_result).plan),
            (names.EDIT_FILE, writer.plan_edit),
            (names.WRITE_FILE, writer.plan_write),
            (names.STAT_FILE, finder.plan_stat),
            (names.SEARCH_FILES, finder.plan_search),
            (names.GREP_FILES, finder.plan_grep),
        ]
    )


def shell(scope: BuiltinScope, config: plugin_configs.ShellConfig, kit: PluginContext) -> None:
    tool = kit.host.shell_for(kit.workplace, kit.executor, config.job_seconds, asks_first=False)
    scope.own_tools([(names.BASH, tool.plan), (names.STOP_JOB, kit.executor.jobs.plan_stop)])


def acquiring(scope: BuiltinScope, config: plugin_configs.EmptyConfig, kit: PluginContext) -> None:
    acquirer = InstallTools(kit.workplace)
    scope.own_tools(
        [
            (names.INSTALL_PACKAGE, acquirer.plan_package),
            (names.INSTALL_DEPENDENCIES, acquirer.plan_dependencies),
            (names.ADD_CONNECTOR, acquirer.plan_connector),
            (names.SAVE_SKILL, acquirer.plan_skill),
        ]
    )


def workspace(scope: BuiltinScope, config: plugin_configs.EmptyConfig, kit: PluginContext) -> None:
    run = kit.workplace.run
    attached = f" The user has attached: {', '.join(run.attachments)}" * bool(run.attachments)
    scope.section(
        f"The workspace is {run.workspace}, on {platform.system()}. Today is {time.strftime('%F')}.{attached}"
    )


async def providers(scope: BuiltinScope, config: plugin_configs.ProvidersConfig, kit: PluginContext) -> None:
    environment = kit.workplace.run.environment
    for endpoint in await run_sync(
        chosen_endpoints, Vault(kit.host.folders, environment), config, environment
    ):
        remote = RemoteProvider(endpoint, environment, kit.host.known_endpoints)
        scope.own_candidate(remote.candidate)
        scope.on_close(remote.aclose)


def _barring(kit: PluginContext) -> IsBarred:
    """A search must not be a way around a rule on `read_file`."""
    policy = kit.host.policy_for(kit.workplace.run)
    rules = policy.rules()

    def is_barred(file: SandboxedPath) -> bool:
        return not policy.allows_unasked(
            rules, Call("", names.READ_FILE.name, {"path": file.real}, {"path": file.meaning})
        )

    return is_barred if rules else lambda _file: False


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
    "acquiring": acquiring,
    "dispatching": dispatching,
    "workspace": workspace,
    "competence": competence,
    "memory": memory,
    "providers": providers,
    "results": limit_plugins.results,
    "repeats": limit_plugins.repeats,
    "compaction": limit_plugins.compaction,
}
