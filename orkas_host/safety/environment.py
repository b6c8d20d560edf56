"""What a child process sees of the user's environment, which is full of keys."""

import os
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

PROXIES = tuple(
    spell(f"{kind}_proxy") for kind in ("all", "http", "https", "no") for spell in (str.lower, str.upper)
)


def allowed(environment: Mapping[str, str], *also: str) -> dict[str, str]:
    return {
        name: value
        for name, value in environment.items()
        if name in _ALLOWED or name in also or name.startswith("LC_")
    }


def without_programs_in(workspace: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """For a helper that runs unconfined: a script may have written to a virtualenv that is on the PATH."""
    entries = environment.get("PATH", "").split(os.pathsep)
    outside = [entry for entry in entries if not Path(os.path.abspath(entry)).is_relative_to(workspace)]
    kept = {name: value for name, value in environment.items() if name != "LD_LIBRARY_PATH"}
    return kept | {"PATH": os.pathsep.join([*outside, os.defpath])}
