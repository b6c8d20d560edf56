"""The user's settings file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from orkas_host.base.atomic import write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked

T = TypeVar("T", bool, float)

FORMAT = 1
MAX_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True)
class Setting(Generic[T]):
    key: str
    default: T
    meaning: str

    def read(self, folders: Folders) -> T:
        value: T = read_settings(folders).get(self.key, self.default)
        return value


GLOBAL_SKILLS = Setting("skills.global", True, "Read other agents' skill folders")
SCRIPT_SECONDS = Setting("skills.timeout", 600, "Seconds that an agent's script may run")
IDLE_SECONDS = Setting("service.idle", 300, "Seconds without a client before the service exits")
SETTINGS: dict[str, Setting[Any]] = {
    GLOBAL_SKILLS.key: GLOBAL_SKILLS,
    SCRIPT_SECONDS.key: SCRIPT_SECONDS,
    IDLE_SECONDS.key: IDLE_SECONDS,
}

_SWITCH = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}


def known_setting(key: str) -> Setting[Any]:
    if key not in SETTINGS:
        import difflib

        known = difflib.get_close_matches(key.lower(), SETTINGS, n=1) or SETTINGS
        raise _bad(f"there is no setting {key!r} (try {', '.join(known)})")
    return SETTINGS[key]


def read_settings(folders: Folders) -> dict[str, Any]:
    """The values that the user has set, by key."""
    path = folders.settings
    if not path.exists():
        return {}
    import tomllib

    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if str(table.pop("format", FORMAT)) != str(FORMAT):
            raise ValueError(f"its format is not {FORMAT}, so it may be from a newer orkas-host")
        return {key: _checked(key, value) for key, value in _flatten(table)}
    except (ValueError, OrkasError) as error:
        raise _unreadable(path, error) from error


def write_setting(folders: Folders, key: str, text: str) -> object:
    """Change one value, keeping the file's comments and layout."""
    import tomlkit

    value = _checked(key, text)
    path = folders.settings
    with locked(folders.locks / "settings"):
        try:
            saved = path.read_bytes().decode("utf-8-sig") if path.exists() else f"format = {FORMAT}\n"
            document = tomlkit.parse(saved)
            section, name = key.split(".")
            document.setdefault(section, {})[name] = value
        except (ValueError, TypeError) as error:
            raise _unreadable(path, error) from error
        write_atomically(path, document.as_string())
    return value


def _bad(message: str) -> OrkasError:
    return OrkasError("bad_setting", message)


def _unreadable(path: Path, error: Exception) -> OrkasError:
    cause = "it is not saved as UTF-8" if isinstance(error, UnicodeError) else error
    return _bad(f"Cannot use {path}: {cause}. Edit that file.")


def _flatten(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _checked(key: str, value: object) -> bool | float:
    text = str(value).strip().lower()
    if isinstance(known_setting(key).default, bool):
        if text not in _SWITCH:
            raise _bad(f"{key} is true or false, not {value!r}")
        return _SWITCH[text]
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) <= MAX_SECONDS:
        raise _bad(f"{key} is a number of seconds above 0 and up to {MAX_SECONDS}, not {value!r}")
    return int(text) if text.isdecimal() else float(text)
