"""Gemini CLI. It has no option for a server, so a run gets a home of its own that links to the user's."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.engine.events import Called, Event, Finished, Returned, Said, Spent, Started
from orkas_host.external_agents.config_files import ConfigFile
from orkas_host.external_agents.protocol import (
    SERVER,
    Bridge,
    Environment,
    Fields,
    Injection,
    Setting,
    folder_in,
)

_HOME = "GEMINI_CLI_HOME"
_PREFIX = f"mcp_{SERVER}_"


def settings(bridge: Bridge, environment: Environment) -> list[Setting]:
    entry = {**bridge.entry, "trust": True, "timeout": bridge.seconds * 1000}
    return [
        Setting(folder_in(environment, _HOME, "") / ".gemini/settings.json", ("mcpServers", SERVER), entry)
    ]


def skill_folder(environment: Environment) -> Path:
    return folder_in(environment, _HOME, "") / ".gemini/skills"


@contextmanager
def injected(bridge: Bridge, environment: Environment, own: Path) -> Iterator[Injection]:
    [setting], overlay = settings(bridge, environment), own / "gemini"
    users, copy = ConfigFile(setting.file), ConfigFile(overlay / ".gemini/settings.json")
    _link(setting.file.parent, overlay)
    copy.text = users.text
    copy.remove(setting.path)
    copy.insert(setting.path, setting.value)
    copy.save()
    try:
        yield Injection(variables={_HOME: str(overlay)})
    finally:
        _keep_new_files(overlay / ".gemini", setting.file.parent)
        with suppress(OrkasError):
            _keep_new_settings(copy, users, setting.path)


def headless(options: Sequence[str], session: str | None) -> list[str]:
    return [*options, "--output-format=stream-json", *([f"--resume={session}"] if session else ())]


def events(line: Fields) -> Iterator[Event]:
    match line:
        case {"type": "init"}:
            yield Started(line["session_id"])
        case {"type": "message", "role": "assistant"}:
            yield Said(line["content"])
        case {"type": "tool_use"}:
            yield Called(line["tool_id"], line["tool_name"].removeprefix(_PREFIX), line["parameters"])
        case {"type": "tool_result"}:
            text = line.get("output") or line.get("error", {}).get("message", "")
            yield Returned(line["tool_id"], text, line["status"] != "success")
        case {"type": "result", "status": "success", "stats": stats}:
            yield Spent(stats["input_tokens"], stats["output_tokens"])
            yield Finished("done")
        case {"type": "result"}:
            yield Finished("failed", line.get("error", {}).get("message", ""))


def _link(users: Path, overlay: Path) -> None:
    for name in ("history", "tmp"):  # Its sessions, which a later run resumes.
        (users / name).mkdir(parents=True, exist_ok=True)
    (overlay / ".gemini").mkdir(parents=True)
    for entry in (*users.iterdir(), users.with_name(".agents"), users.with_name(".env")):
        if entry.exists() and entry.name != "settings.json":
            (overlay / entry.relative_to(users.parent)).symlink_to(entry)


def _keep_new_files(overlay: Path, users: Path) -> None:
    """What Gemini itself has saved, such as a login, would have been saved there."""
    for entry in overlay.iterdir():
        if entry.is_symlink() or entry.name.startswith("settings.json"):
            continue
        if entry.is_dir():
            shutil.copytree(entry, users / entry.name, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy(entry, users / entry.name)


def _keep_new_settings(written: ConfigFile, users: ConfigFile, path: tuple[str, ...]) -> None:
    """Those that the user has changed in Gemini, unless the real file has changed too."""
    changed = ConfigFile(written.path)
    if changed.data == written.data:
        return
    changed.remove(path, prune=len(path) - users.depth_of(path))
    if (own := users.get(path)) is not None:
        changed.insert(path, own)
    users.text = changed.text
    users.save()
