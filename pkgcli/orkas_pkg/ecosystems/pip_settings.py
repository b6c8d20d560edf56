"""Translate the user's pip index settings into variables for uv, which does not read them."""

import configparser
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from orkas_host.base.errors import OrkasError
from orkas_pkg.ecosystems.step_options import StepOptions
from orkas_pkg.sources.credentials import netrc_login

_UV_VARIABLES = re.compile(
    r"UV_(DEFAULT_INDEX|EXCLUDE_NEWER|EXTRA_INDEX_URL|FIND_LINKS|HTTP_\w+|INDEX(_\w+)?|INSECURE_HOST|OFFLINE"
    r"|PYTHON_DOWNLOADS(_JSON_URL)?|PYTHON_INSTALL_MIRROR|SYSTEM_CERTS)"
)
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
_FILE_VARIABLES = ("SSL_CERT_DIR", "SSL_CERT_FILE", "SSL_CLIENT_CERT", "UV_CONFIG_FILE")


def for_uv(environment: Mapping[str, str]) -> StepOptions:
    """Return the options for a uv step. The user's own uv settings win over pip's."""
    pip = _pip_settings(environment)
    variables = {name: value for name, value in _translated(pip) if value}
    variables |= {name: value for name, value in environment.items() if _UV_VARIABLES.fullmatch(name)}
    config = Path(environment.get("UV_CONFIG_FILE") or _config_home(environment) / "uv" / "uv.toml")
    # Never the package's own, which the user has not been shown.
    variables |= {"UV_CONFIG_FILE": str(config)} if config.is_file() else {"UV_NO_CONFIG": "1"}
    urls = [urlsplit(url) for name in _INDEX_VARIABLES for url in re.split("[ ,]+", variables.get(name, ""))]
    folders = [unquote(url.path).rstrip("/").removesuffix("/simple") for url in urls if not url.netloc]
    secrets = [form for url in urls if url.password for form in (url.password, unquote(url.password))]
    return StepOptions(
        variables,
        readable=[*filter(os.path.isabs, (*folders, *(variables.get(name, "") for name in _FILE_VARIABLES)))],
        secrets=[*secrets, *(value for name, value in variables.items() if name.endswith("_PASSWORD"))],
        options=["--no-index"] if pip.get("no-index", "").lower() in ("1", "on", "true", "yes") else [],
    )


def _translated(pip: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    yield "UV_INDEX_URL", _urls(pip.get("index-url", ""), " ") or pip.get("index-url", "")
    yield "UV_EXTRA_INDEX_URL", (extra := _urls(pip.get("extra-index-url", ""), " "))
    yield "UV_INDEX_STRATEGY", extra and "unsafe-best-match"  # pip takes the best version from any index.
    yield "UV_FIND_LINKS", _urls(pip.get("find-links", ""), ",")
    yield "UV_INSECURE_HOST", " ".join(pip.get("trusted-host", "").split())
    yield "UV_HTTP_TIMEOUT", (pip.get("default-timeout") or pip.get("timeout", "")).partition(".")[0]
    yield "UV_SYSTEM_CERTS", "1"
    cert = os.path.expanduser(pip.get("cert", ""))
    yield "SSL_CERT_DIR" if os.path.isdir(cert) else "SSL_CERT_FILE", cert
    yield "SSL_CLIENT_CERT", os.path.expanduser(pip.get("client-cert", ""))
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        yield name, pip.get("proxy", "")


def _urls(listed: str, separator: str) -> str:
    """Join the URLs, and skip a missing folder as pip does, since uv would fail on it."""
    urls = []
    for place in listed.split():
        path = Path(unquote(urlsplit(place).path) if place.startswith("file:") else os.path.expanduser(place))
        if re.match("https?://", place):
            urls.append(_with_login(place))
        elif path.exists():
            urls.append(path.absolute().as_uri())
    return separator.join(urls)


def _with_login(url: str) -> str:
    """Add the login from `.netrc`. A build cannot read that file, which holds other hosts' passwords too."""
    parts = urlsplit(url)
    if parts.username or (login := netrc_login(url)) is None:
        return url
    userinfo = ":".join(quote(part, safe="") for part in login)
    return parts._replace(netloc=f"{userinfo}@{parts.netloc}").geturl()


def _pip_settings(environment: Mapping[str, str]) -> dict[str, str]:
    config = configparser.RawConfigParser(strict=False)
    config.optionxform = _key  # type: ignore[assignment, method-assign]
    for file in _config_files(environment):
        try:
            config.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError) as error:
            # Not the error's own words, which quote the line, and so perhaps a password.
            cause = "it is not UTF-8 text" if isinstance(error, UnicodeError) else "it is not an INI file"
            raise OrkasError("bad_setting", f"Cannot use your pip settings in {file}: {cause}.") from error
    sections = [config[name] for name in ("global", "install") if name in config]
    saved = {key: value for section in sections for key, value in section.items()}
    variables = {_key(name[4:]): value for name, value in environment.items() if name[:4] == "PIP_" and value}
    return saved | variables


def _key(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("--")


def _config_files(environment: Mapping[str, str]) -> list[Path]:
    """Return the files in pip's order, where a later one wins."""
    chosen = environment.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return []
    xdg_folders = environment.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")
    shared = [*reversed(xdg_folders), "/Library/Application Support"]
    files = [*(Path(folder, "pip", "pip.conf") for folder in shared), Path("/etc/pip.conf")]
    if os.path.isfile(chosen):
        return [*files, Path(chosen)]
    home = Path.home()
    own = (home / ".pip", _config_home(environment) / "pip", home / "Library" / "Application Support" / "pip")
    return [*files, *(folder / "pip.conf" for folder in own)]


def _config_home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("XDG_CONFIG_HOME") or Path.home() / ".config")
