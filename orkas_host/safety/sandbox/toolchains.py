"""What a script must read for ordinary work, and the variables that keep its caches to itself."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice

from orkas_host.safety.sandbox.paths import exists

_SYSTEM = """
    /bin /etc /etc/resolv.conf /lib /lib32 /lib64 /opt /sbin /usr /var/cache/fontconfig /var/lib/libreoffice
    /var/lib/ghostscript /var/lib/texmf /var/spool/libreoffice /sys/devices/system /sys/fs/cgroup
    /gnu/store /home/linuxbrew /nix/store /run/current-system
    /Applications /Library/Apple /Library/Developer /Library/Fonts /Library/Frameworks /Library/Java
    /Library/Perl /Library/Preferences/com.apple.dt.Xcode.plist /Library/Python /Library/Ruby /Library/TeX
    /System/Library /System/Volumes/Preboot /private/var/db/timezone /private/var/select
"""
_IN_HOME = """
    .asdf .bun/bin .bun/install/global .cache/ms-playwright .cache/puppeteer .cargo/bin .conda/envs .deno/bin
    .fnm .fonts .ghcup .linuxbrew .local/bin .local/include .local/lib .local/pipx .local/share/fnm
    .local/share/fonts .local/share/gem .local/share/mise .local/share/pipx .local/share/pnpm/global
    .local/share/uv/python .local/share/uv/tools .nix-profile .nodenv .npm-global .nvm .pixi .pyenv .rbenv
    .rustup .rvm .sdkman .volta Library/Caches/ms-playwright Library/Fonts Library/Python
    Library/Java/JavaVirtualMachines Library/pnpm/global anaconda3 bin go/bin mambaforge micromamba miniconda3
    miniforge3
"""
_IN_MAC_APPS = ("fnm", "pipx/venvs", "uv/python", "uv/tools")
_BY_VARIABLE = """
    ASDF_DATA_DIR ASDF_DIR CONDA_PREFIX CURL_CA_BUNDLE GEM_HOME GEM_PATH GIT_SSL_CAINFO GOROOT JAVA_HOME
    LD_LIBRARY_PATH MISE_DATA_DIR NODE_EXTRA_CA_CERTS NODE_PATH NVM_DIR PIP_CERT PLAYWRIGHT_BROWSERS_PATH
    PYENV_ROOT RBENV_ROOT REQUESTS_CA_BUNDLE RUSTUP_HOME SSL_CERT_DIR SSL_CERT_FILE VIRTUAL_ENV VOLTA_HOME
"""
# Under Landlock, libgit2 and cargo see that these exist, and give up if they cannot read them.
_SETTINGS = ".cargo/config .cargo/config.toml .gitconfig"
_LIKE_A_SECRET = re.compile(
    rb"(?i)token|passw|pass *=|secret|authoriz|header|api.?key|://[^/\s]*@|[\w+=-]{32}"
)
_VERSION_FILES = ".node-version .nvmrc .python-version .ruby-version .tool-versions rust-toolchain.toml"
_PREFIX_MARKS = ("pyvenv.cfg", "conda-meta", "lib/jrt-fs.jar", "pkg/tool")
_PREFIX_PARTS = ("bin", "include", "lib", "lib64", "libexec")

_PRIVATE = {
    "BUN_INSTALL_CACHE_DIR": "bun",
    "CARGO_HOME": "cargo",
    "GOPATH": "go",
    "GRADLE_USER_HOME": "gradle",
    "npm_config_cache": "npm",
    "XDG_CACHE_HOME": "cache",
    "XDG_CONFIG_HOME": "config",
    "XDG_DATA_HOME": "data",
    "XDG_STATE_HOME": "state",
}
XDG_DEFAULTS = {
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}
# These would be looked for in the private folders.
_KEPT_IN_PLACE = {
    "MISE_DATA_DIR": ".local/share/mise",
    "PLAYWRIGHT_BROWSERS_PATH": ".cache/ms-playwright",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
}


def system_paths() -> list[str]:
    return _SYSTEM.split()


def in_home(home: str) -> list[str]:
    names = (*_IN_HOME.split(), *(f"Library/Application Support/{name}" for name in _IN_MAC_APPS))
    return [f"{home}/{name}" for name in names]


def settings_without_secrets(home: str) -> Iterator[str]:
    for path in filter(os.path.isfile, (f"{home}/{name}" for name in _SETTINGS.split())):
        with suppress(OSError), open(path, "rb") as file:
            if not (_LIKE_A_SECRET.search(file.read(1 << 16)) or file.read(1)):
                yield path


def in_environment(environment: Mapping[str, str]) -> Iterator[str]:
    for name in _BY_VARIABLE.split():
        yield from _listed(environment.get(name, ""))
    for entry in _listed(environment.get("PATH", "")):
        if not (entry.startswith("/mnt/") and entry[6:7] == "/"):  # Under WSL, those are Windows's.
            yield from around_programs(entry)


def programs(names: Iterable[str], environment: Mapping[str, str]) -> Iterator[str]:
    """Yield the path at which the PATH finds each of `names`."""
    folders = list(_listed(environment.get("PATH", "")))
    for name in names:
        yield from islice(filter(os.path.isfile, (f"{folder}/{name}" for folder in folders)), 1)


def version_files(folder: str) -> list[str]:
    """Return the files without which a version manager would silently pick another version."""
    return [f"{folder.rstrip('/')}/{name}" for name in _VERSION_FILES.split()]


def around_programs(folder: str) -> list[str]:
    """Return a folder of programs, and what those need beside it."""
    above, name = os.path.split(os.path.normpath(folder))
    return [folder, *{"shims": [above], "bin": parts_of_prefix(above)}.get(name, [])]


def parts_of_prefix(prefix: str) -> list[str]:
    """Return what a toolchain needs of a prefix: all of it, unless it may be a project or `~/.local`."""
    if any(exists(f"{prefix}/{mark}") for mark in _PREFIX_MARKS):
        return [prefix]
    return [f"{prefix}/{part}" for part in _PREFIX_PARTS]


def cache_variables(cache: str, environment: Mapping[str, str]) -> dict[str, str]:
    home = environment.get("HOME", "")
    kept = {name: environment.get(name) or f"{home}/{place}" for name, place in _KEPT_IN_PLACE.items()}
    private = {name: f"{cache}/{place}" for name, place in _PRIVATE.items()}
    return private | {name: path for name, path in kept.items() if os.path.isdir(path)}


def xdg_folders(environment: Mapping[str, str]) -> dict[str, str]:
    home = environment.get("HOME", "")
    folders = {name: environment.get(name) or f"{home}/{place}" for name, place in XDG_DEFAULTS.items()}
    return {name: folder for name, folder in folders.items() if os.path.isabs(folder) and os.path.isdir(home)}


def _listed(value: str) -> Iterator[str]:
    return filter(os.path.isabs, value.split(os.pathsep))
