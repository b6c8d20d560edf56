"""No grant and no workspace opens these paths: credentials, the system's and the host's own."""

import copy
import glob
import os
import pwd
import stat
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from itertools import product

import orkas_host
from orkas_host.base.agent_paths import AGENT_PATHS, all_expansions, expand
from orkas_host.base.folders import Folders
from orkas_host.base.paths import SHARED_TEMP, as_on_disk, is_within, path_and_parents, real_path
from orkas_host.safety.sandbox.toolchains import XDG_DEFAULTS, parts_of_prefix

# These hold keys, browsers' profiles, and what runs at the next login. Agents' own are in `AGENT_PATHS`.
_IN_HOME = """
    .aws .azure .cargo/credentials .cargo/credentials.toml .docker .gem/credentials .git-credentials .gnupg
    .gradle/gradle.properties .kube .m2/settings.xml .mozilla .netrc .npmrc .oci .password-store .pgpass .pki
    .pypirc .ssh .terraform.d .thunderbird .var .vault-token snap
"""
_IN_LIBRARY = {
    "": """
        Accounts, Autosave Information, Cookies, HTTPStorages, Keychains, LaunchAgents, Mail, Messages,
        Safari, Services, Thunderbird, WebKit
    """,
    "Application Support": """
        1Password, Arc, Bitwarden, BraveSoftware, Chromium, Codex, Firefox, Google/Chrome, Google/Chrome Beta,
        Google/Chrome Canary, Google/Chrome Dev, Microsoft Edge, Mozilla, Signal, Slack, Vivaldi,
        com.apple.TCC, com.operasoftware.Opera, com.vercel.cli, discord, glab-cli, iTerm2, orkas-host,
        orkas-host-keys, pypoetry/auth.toml, sops
    """,
    "Caches": "orkas-host",
    "Containers": "com.apple.Safari, com.apple.mail, com.docker.docker, com.tinyspeck.slackmacgap",
    "Group Containers": "2BUA8C4S2C.com.1password, group.com.docker",
}
_IN_XDG = {
    "XDG_CONFIG_HOME": """
        1Password Bitwarden BraveSoftware Signal Slack autostart chromium containers discord environment.d
        fish gcloud gh git/credentials glab-cli google-chrome microsoft-edge mozilla op opera orkas-host
        pypoetry/auth.toml rclone sops systemd vivaldi
    """,
    "XDG_DATA_HOME": "keyrings kwalletd orkas-host python_keyring uv/credentials",
    "XDG_STATE_HOME": "orkas-host",
    "XDG_CACHE_HOME": "huggingface/stored_tokens huggingface/token orkas-host",
}
_BY_VARIABLE = """
    AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE AZURE_CONFIG_DIR CLOUDSDK_CONFIG DOCKER_CONFIG GH_CONFIG_DIR
    GNUPGHOME GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG NETRC PASSWORD_STORE_DIR XAUTHORITY XDG_RUNTIME_DIR
"""
# These are hidden by name as well as by mode, which a script of root's can change under Landlock.
_IN_ETC = """
    NetworkManager/system-connections gshadow gshadow- krb5.keytab letsencrypt shadow shadow- ssl/private
    ssh/ssh_host_ecdsa_key ssh/ssh_host_ed25519_key ssh/ssh_host_rsa_key sudoers sudoers.d wireguard
"""
_IN_TEMP = ("com.apple.launchd.*", "krb5cc_*", "orkas-????????/socket")
_SHARED_BY_PROGRAMS = (".local", "Library/Preferences", *(f"Library/{name}" for name in _IN_LIBRARY))

_SYSTEM = "/System /Library /bin /boot /dev /etc /lib /lib32 /lib64 /nix /private /proc /run /sbin /snap /sys"
_SYSTEM_FOLDERS = frozenset(
    f"{_SYSTEM} /Applications /usr /var /opt/homebrew /home/linuxbrew".lower().split()
)
_FOR_USERS = """
    /private/tmp /private/var/folders /private/var/tmp /run/media /usr/local/src /usr/src /var/home /var/mnt
    /var/tmp /var/www
"""
_USERS_FOLDERS = frozenset(_FOR_USERS.split())

_ETC_LOCK = threading.Lock()


class ProtectedPaths:
    def __init__(self, folders: Folders, environment: Mapping[str, str]) -> None:
        """Protect the account's home as well as `HOME`, which an agent can choose."""
        self.homes = {real_path(home) for home in (environment.get("HOME"), _accounts_home()) if home}
        self._host = _real_paths([*map(str, (*folders, folders.settings, folders.keys))])
        self._credentials = _real_paths([*_credentials(self.homes, environment), *_system_secrets()])
        self.hidden = self._host | self._credentials
        self._shared = _real_paths(list(_shared_folders(self.homes, environment)))
        worktrees = product(
            (paths.worktrees for paths in AGENT_PATHS.values() if paths.worktrees), self.homes
        )
        self.checkouts = _real_paths([str(expand(path, {"HOME": home})) for path, home in worktrees])
        # On macOS, ~/.SSH is ~/.ssh, and a script could create either.
        self._reasons = {
            **{path.casefold(): "holds credentials or programs' private state" for path in self._credentials},
            **{path.casefold(): "is orkas-host's own" for path in self._host},
        }

    def why_hidden(self, real: str) -> str | None:
        for path in path_and_parents(real):
            if path in self.checkouts:
                return None
            if reason := self._reasons.get(path.casefold()):
                return f"{path} {reason}"
        return None

    def excepting(self, opened: Iterable[str]) -> "ProtectedPaths":
        """Return a copy that does not hide `opened`, which are host folders that an agent is given."""
        narrower = copy.copy(self)
        narrower.checkouts = self.checkouts | _real_paths([*opened])
        return narrower

    def holds_credentials(self, real: str) -> bool:
        """Return whether `real` is hidden, and yet not the host's own, which nothing opens."""
        above = {path.casefold() for path in path_and_parents(real)}
        return bool(self.why_hidden(real)) and above.isdisjoint(map(str.casefold, self._host))

    def why_not_grantable(self, real: str) -> str | None:
        """Return why `real` cannot be granted or be a workspace, if it cannot."""
        if reason := self.why_hidden(real):
            return reason
        if any(
            each.casefold() == real.casefold() and as_on_disk(each) == as_on_disk(real)
            for each in self._shared
        ):
            return f"{real} holds many programs' keys and settings, unlike a folder inside it"
        if any(is_within(real.casefold(), code.casefold()) for code in host_code()):
            return f"{real} is part of orkas-host's installation"
        if "/.git/" in f"{real}/".casefold():
            return f"{real} is git's own, unlike the repo around it"
        return f"{real} is a system folder" if self._is_system(real) else None

    def is_too_wide(self, real: str) -> bool:
        """Return whether a toolchain's folder would expose too much, as a home on the PATH would."""
        return (
            real in self._shared or real == SHARED_TEMP or any(is_within(home, real) for home in self.homes)
        )

    def is_unwritable_by_scripts(self, path: str) -> bool:
        """Return whether no script could have created `path`, short of a grant for that very folder."""
        folder = os.path.dirname(path)
        is_homes_own = any(folder == home or folder.startswith(f"{home}/.") for home in self.homes)
        return is_homes_own or self._is_system(folder)

    def _is_system(self, real: str) -> bool:
        for path in path_and_parents(real):
            if path in _USERS_FOLDERS or path in self.homes - {"/"}:
                return False
            if path.lower() in _SYSTEM_FOLDERS:
                return True
        return real.lower() in ("/", "/home", "/opt", "/users", "/volumes")


@cache
def host_code() -> frozenset[str]:
    """Return the folders of the code that the host runs unconfined: its packages and its Python."""
    specs = map(find_spec, ("orkas_bridge", "orkas_pkg", "orkas_skills"))
    packages = [os.path.dirname(spec.origin) for spec in specs if spec and spec.origin]
    return frozenset({*_real_paths(packages), *keeper_code()})


@cache
def keeper_code() -> tuple[str, ...]:
    """Return the part of the host's code that runs inside the sandbox too."""
    pythons = [*parts_of_prefix(sys.prefix), *parts_of_prefix(sys.base_prefix)]
    return tuple(sorted(_real_paths([*orkas_host.__path__, *filter(os.path.exists, pythons)])))


def _real_paths(paths: list[str]) -> set[str]:
    """Resolve many paths quickly. Most are absent, and they share a few parents."""
    parents = {parent: os.path.realpath(parent) for parent in set(map(os.path.dirname, paths))}
    joined = (os.path.join(parents[parent], name) for parent, name in map(os.path.split, paths))
    return {os.path.realpath(path) if os.path.islink(path) else os.path.normpath(path) for path in joined}


def _accounts_home() -> str | None:
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_dir
    return None


def _credentials(homes: set[str], environment: Mapping[str, str]) -> Iterator[str]:
    for home in homes:
        yield from (f"{home}/{name}" for name in _IN_HOME.split())
        for folder, names in _IN_LIBRARY.items():
            yield from (os.path.join(home, "Library", folder, name.strip()) for name in names.split(","))
    for path in (path for paths in AGENT_PATHS.values() for path in paths.private):
        yield from all_expansions(path, homes, environment)
    for variable, names in _IN_XDG.items():
        for folder in _xdg_folders(variable, homes, environment):
            yield from (f"{folder}/{name}" for name in names.split())
    named = [path for name in _BY_VARIABLE.split() for path in environment.get(name, "").split(os.pathsep)]
    yield from (path for path in named if os.path.isabs(path) and os.path.exists(path))


def _shared_folders(homes: set[str], environment: Mapping[str, str]) -> Iterator[str]:
    yield from (f"{home}/{name}".rstrip("/") for home in homes for name in _SHARED_BY_PROGRAMS)
    for variable in XDG_DEFAULTS:
        yield from _xdg_folders(variable, homes, environment)


def _xdg_folders(variable: str, homes: set[str], environment: Mapping[str, str]) -> set[str]:
    defaults = (f"{home}/{XDG_DEFAULTS[variable]}" for home in homes)
    return set(filter(os.path.isabs, [environment.get(variable, ""), *defaults]))


def secrets_in_temp() -> list[str]:
    """Return Kerberos tickets, macOS's ssh agent, and the service's socket if its usual path was too long."""
    found = (path for pattern in _IN_TEMP for path in glob.glob(f"{SHARED_TEMP}/{pattern}"))
    return [path.removesuffix("/socket") for path in found]


def _system_secrets() -> list[str]:
    """Scan /etc at most once a second, and in one thread, since threads would slow each other down."""
    with _ETC_LOCK:
        return _private_in_etc(int(time.monotonic()))


@lru_cache(1)
def _private_in_etc(_second: int) -> list[str]:
    """Return what this user may read in /etc and others may not, such as /etc/shadow for root."""
    queue = [os.path.realpath("/etc")]
    found = [f"{queue[0]}/{name}" for name in _IN_ETC.split()]
    for current in queue:
        with suppress(OSError):
            for entry in (entry for entry in os.scandir(current) if not entry.is_symlink()):
                is_public = entry.stat().st_mode & stat.S_IROTH
                if is_public and entry.is_dir():
                    queue.append(entry.path)
                elif not is_public and (entry.is_dir() or entry.stat().st_size):
                    found.append(entry.path)
    return [path for path in found if os.access(path, os.R_OK)]
