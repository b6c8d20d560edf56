"""What a local MCP server gets: the workspace, toolchains, the paths in its config, and a private home."""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from orkas_host.base.command_files import SERVER_SCRIPT_SUFFIXES
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.paths import is_within, path_and_parents, real_path, resolve_links
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.process.limits import ResourceLimits
from orkas_host.safety.sandbox import git_settings, server_home
from orkas_host.safety.sandbox.guard_spec import GuardSpec
from orkas_host.safety.sandbox.paths import Access, PathRules
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.sandbox.request import SandboxRequest
from orkas_host.safety.sandbox.rule_builder import RuleBuilder
from orkas_host.safety.sandbox.spec import SandboxSpec, supervisors_lock
from orkas_host.safety.sandbox.toolchain_scan import ToolchainScan
from orkas_host.safety.sandbox.toolchains import XDG_DEFAULTS

_CACHES = {"npm_config_cache": ".npm", "UV_CACHE_DIR": ".cache/uv", "UV_TOOL_DIR": ".local/share/uv/tools"}
_PROJECT_MARKS = (".git", "Gemfile", "deno.json", "package.json", "pyproject.toml", "pyvenv.cfg")
NEVER_GIVEN = ("/dev", "/proc", "/sys")


@dataclass(frozen=True)
class ConfigPaths:
    """The absolute paths that the user has put in a server's config."""

    data: Sequence[str]
    """The server may read and write these."""
    code: Sequence[str]
    """The server may only read these."""
    programs: Sequence[str]
    """The command runs these paths of `code`. Each brings the project around it."""
    started: Sequence[str]
    """These `programs` are the server itself, so a link there would replace it rather than spy on it."""
    explicit: Sequence[str]
    """No variable of the caller's has a say in these paths. Only they open credentials."""
    allowed: Sequence[str]
    """These were given with `--allow`. Only they make a system folder writable."""


def build_server_spec(
    folders: Folders, name: str, run: Run, given: ConfigPaths, temp: str, of_plugin: Sequence[str] = ()
) -> SandboxSpec:
    workspace, users_home = str(run.workspace), run.environment.get("HOME", "/")
    scan, real_home = ToolchainScan(folders, workspace, run.environment), os.path.realpath(users_home)
    home, cache, settings = (
        os.path.realpath(ensure_private_folder(each)) for each in folders_of_server(folders, name)
    )
    gitconfig = f"{settings}/gitconfig-{hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]}"
    programs, given = given.programs, _without_untrusted_links(given, scan.protected)
    for path in given.data:
        _create_if_missing(path, scan.protected)
    access = dict(_access_to(given, scan.protected, users_home))
    installed = map(str, (folders.packages, folders.environments, folders.bin, settings))
    closed = {path: each for path, each in access.items() if scan.protected.why_not_grantable(path)}
    private = [home, cache, temp, *of_plugin]
    own = closed | dict.fromkeys(installed, Access.READ) | dict.fromkeys(private, Access.WRITE)
    git_files = git_settings.write(Path(gitconfig), run)
    request = SandboxRequest(paths=own, interpreters=programs, toolchain=git_files)
    built = RuleBuilder(scan, [(workspace, Access.WRITE), *access.items()], request)
    credentials = {path: each for path, each in closed.items() if scan.protected.holds_credentials(path)}
    rules = PathRules({**built.rules.by_path, **credentials})
    for path in (*given.data, *given.code, users_home):
        built.add_alias(path, real_home, *credentials)
    _link_into_home(home, users_home, given, Path(settings), gitconfig, rules)
    guard = GuardSpec.of([*built.roots, *closed], built.opened, private, real_home)
    variables = {variable: f"{home}/{subfolder}" for variable, subfolder in XDG_DEFAULTS.items()}
    for variable, subfolder in _CACHES.items():
        if f"{users_home}/{subfolder}" not in given.data:
            variables[variable] = f"{cache}/{variable}"
    variables |= {"HOME": home, "GIT_CONFIG_GLOBAL": gitconfig, "NPM_CONFIG_USERCONFIG": f"{home}/.npmrc"}
    return SandboxSpec(
        folders,
        run,
        scan.protected,
        rules,
        temp,
        variables=variables,
        links=built.links,
        read_only_reasons=built.read_only_reasons,
        listable=["/etc", *(scan.protected.homes & access.keys())],
        sockets=True,
        guard=replace(guard, committable=[*access]),
        lock_file=supervisors_lock(folders),
        single_files=[path for path in access if _is_single_file(path, rules)],
        limits=ResourceLimits.of(folders, [temp]),
    )


def folders_of_server(folders: Folders, name: str) -> tuple[Path, Path, Path]:
    """Return its home, its caches, and the copies of the user's settings that it may read."""
    caches = folders.server_caches
    return ensure_private_folder(folders.server_homes) / name, caches / name, caches / f"{name}.settings"


def _without_untrusted_links(given: ConfigPaths, protected: ProtectedPaths) -> ConfigPaths:
    """Drop the paths on which a script or the server could have put a link to any of the user's files."""

    def has_trusted_links(path: str) -> bool:
        return all(map(protected.is_unwritable_by_scripts, resolve_links(path)[1]))

    code = []
    for path in given.code:
        real = os.path.realpath(path)
        is_trusted = has_trusted_links(path) or path in given.started or "/node_modules/" in real
        if is_trusted:
            code.append(path)
        if path in given.programs and os.path.isfile(real):
            projects = (_project_of(each, protected) for each in ((path, real) if is_trusted else (path,)))
            code += filter(has_trusted_links, projects)
    return replace(given, data=[*filter(has_trusted_links, given.data)], code=code)


def _project_of(program: str, protected: ProtectedPaths) -> str:
    """Return the project or `node_modules` around a program, but never the whole of a home folder."""
    top, is_installed, _ = program.partition("/node_modules/")
    if is_installed:
        return f"{top}/node_modules"
    above = [
        *takewhile(lambda each: not protected.is_too_wide(each), path_and_parents(os.path.dirname(program)))
    ]
    marked = (each for each in above if any(os.path.exists(f"{each}/{mark}") for mark in _PROJECT_MARKS))
    return next(marked, above[0] if above and program.endswith(SERVER_SCRIPT_SUFFIXES) else program)


def _access_to(
    given: ConfigPaths, protected: ProtectedPaths, users_home: str
) -> Iterator[tuple[str, Access]]:
    for path in (*given.code, *given.data):
        real = real_path(users_home if path == "/" else path)
        is_hidden = protected.why_hidden(real)
        if not os.path.exists(real) or any(is_within(real, each) for each in NEVER_GIVEN):
            continue
        if is_hidden and not (path in given.explicit and protected.holds_credentials(real)):
            continue
        is_systems = (
            not is_hidden and protected.why_not_grantable(real) and not stat.S_ISSOCK(os.stat(real).st_mode)
        )
        is_writable = path in given.allowed or (path in given.data and not is_systems)
        yield real, Access.WRITE if is_writable else Access.READ


def _create_if_missing(path: str, protected: ProtectedPaths) -> None:
    """Create a missing path, since a sandbox can give only what exists. A name with a suffix is a file."""
    real = os.path.realpath(path)
    nearest = next(filter(os.path.lexists, path_and_parents(real)))
    if nearest in (real, "/") or protected.why_not_grantable(real):  # A word such as /api/v1 is no path.
        return
    ending = os.path.splitext(real)[1]
    with suppress(OSError):
        if len(ending) > 2 and ending[1].isalpha():
            ensure_private_folder(Path(real).parent)
            with open(os.open(real, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                file.write("{}" if ending == ".json" else "")
        else:
            ensure_private_folder(Path(real))


def _link_into_home(
    home: str, users_home: str, given: ConfigPaths, settings: Path, gitconfig: str, rules: PathRules
) -> None:
    links = server_home.copy_index_settings(users_home, settings)
    users = f"{users_home}/.gitconfig"
    is_readable = rules.access_to(os.path.realpath(users)) and os.path.exists(users)
    links[".gitconfig"] = users if is_readable else gitconfig  # For libraries that ignore git's variable.
    links |= server_home.links_to_toolchains(users_home)
    links |= server_home.links_to_given(users_home, [each for each in given.data if os.path.exists(each)])
    server_home.make_links(home, links)


def _is_single_file(real: str, rules: PathRules) -> bool:
    is_alone = rules.access_to(real) == Access.WRITE > rules.access_to(os.path.dirname(real))
    return is_alone and os.path.isfile(real)
