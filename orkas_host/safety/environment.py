"""What a child process sees of the user's environment, which is full of keys."""

from collections.abc import Mapping

_BASICS = "HOME LANG LANGUAGE LOGNAME NO_COLOR PATH SHELL TERM TMPDIR TZ USER"
_FOLDERS = "XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME"
_CERTIFICATES = "CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE SSL_CERT_DIR SSL_CERT_FILE"
_TOOLCHAINS = """
    ASDF_DATA_DIR ASDF_DIR BUN_INSTALL CARGO_HOME CONDA_PREFIX GEM_HOME GEM_PATH GOPATH GOROOT JAVA_HOME
    LD_LIBRARY_PATH MISE_DATA_DIR NODE_PATH NVM_DIR PYENV_ROOT PYENV_VERSION RBENV_ROOT RUSTUP_HOME
    VIRTUAL_ENV VOLTA_HOME
"""
_ALLOWED = frozenset(f"{_BASICS} {_FOLDERS} {_CERTIFICATES} {_TOOLCHAINS}".split())


def allowed(environment: Mapping[str, str], *also: str) -> dict[str, str]:
    return {
        name: value
        for name, value in environment.items()
        if name in _ALLOWED or name in also or name.startswith("LC_")
    }
