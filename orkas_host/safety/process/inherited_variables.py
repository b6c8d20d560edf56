"""What a child process sees of the user's environment, which is full of keys."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

_BASICS = "HOME LANG LANGUAGE LOGNAME NO_COLOR PATH SHELL TERM TMPDIR TZ USER"
_FOLDERS = "XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME"
_CERTIFICATES = """
    CURL_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS PIP_CERT REQUESTS_CA_BUNDLE SSL_CERT_DIR SSL_CERT_FILE
"""
_TOOLCHAINS = """
    ASDF_DATA_DIR ASDF_DIR BUN_INSTALL CARGO_HOME CONDA_PREFIX GEM_HOME GEM_PATH GOPATH GOROOT JAVA_HOME
    LD_LIBRARY_PATH MISE_DATA_DIR NODE_PATH NVM_DIR PYENV_ROOT PYENV_VERSION RBENV_ROOT RUSTUP_HOME
    VIRTUAL_ENV VOLTA_HOME
"""
_ALLOWED = frozenset(f"{_BASICS} {_FOLDERS} {_CERTIFICATES} {_TOOLCHAINS}".split())
_LIBRARIES = "LD_LIBRARY_PATH"
_INDEX = re.compile(
    r"(?i)npm_config_registry|(pip|uv)_(default_|extra_)?index(_url)?|uv_(native_tls|system_certs)"
)
_PASSWORD = re.compile(r"://[^/\s]*@")

_SYSTEM_BINS = "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin:/run/current-system/sw/bin"
SYSTEM_PATH = os.pathsep.join([_SYSTEM_BINS, os.path.dirname(sys.executable)])
PROXIES = tuple(
    spell(f"{kind}_proxy") for kind in ("all", "http", "https", "no") for spell in (str.lower, str.upper)
)


def allowed(environment: Mapping[str, str], *also: str) -> dict[str, str]:
    names = _ALLOWED.union(also)
    return {name: value for name, value in environment.items() if name in names or name.startswith("LC_")}


def is_reserved(name: str) -> bool:
    return name in _ALLOWED or name.startswith(("ORKAS_", "LD_", "DYLD_", "PYTHON", "NODE_OPTIONS"))


def with_indexes(environment: Mapping[str, str], *also: str) -> dict[str, str]:
    """Add the indexes that `npx` and `uvx` need, without their passwords."""
    return allowed(environment, *also) | index_variables(environment)


def index_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: without_logins(value) for name, value in environment.items() if _INDEX.fullmatch(name)}


def without_logins(text: str) -> str:
    return _PASSWORD.sub("://", text)


def helper_environment(environment: Mapping[str, str], *also: str) -> dict[str, str]:
    """Return the environment of an unconfined helper, which must load nothing that a script can write."""
    kept = {name: value for name, value in allowed(environment, *also).items() if name != _LIBRARIES}
    return kept | {"PATH": SYSTEM_PATH}


def pythons_libraries(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the library path that the host's Python may need. The rest may lead into a workspace."""
    folders = [Path(each).resolve() for each in environment.get(_LIBRARIES, "").split(":") if each[:1] == "/"]
    kept = [str(folder) for folder in folders if folder.is_dir() and _is_out_of_scripts_reach(folder)]
    return {_LIBRARIES: ":".join(kept)} if kept else {}


def _is_out_of_scripts_reach(folder: Path) -> bool:
    is_anothers = folder.stat().st_uid != os.getuid() and not os.access(folder, os.W_OK)
    return is_anothers or folder.is_relative_to(Path(sys.base_prefix).resolve())
