"""Connect, start and follow Gemini CLI. It has no option for a server, so a run gets an overlay home."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from orkas_host.base.agent_paths import bridge_config
from orkas_host.base.errors import OrkasError
from orkas_host.engine.events import Called, ExternalEvent, Finished, Returned, Said, Spent, Started
from orkas_host.external_agents.config_files import ConfigFile
from orkas_host.external_agents.overlay import OverlayHome, keep_beside
from orkas_host.external_agents.protocol import (
    SERVER,
    BridgeCommand,
    ConfigEntry,
    Environment,
    Fields,
    Injection,
)

_PREFIX = f"mcp_{SERVER}_"


def config_entries(bridge: BridgeCommand, environment: Environment) -> list[ConfigEntry]:
    entry = {**bridge.entry, "trust": True, "timeout": bridge.timeout_seconds * 1000}
    return [ConfigEntry(bridge_config("gemini", environment), ("mcpServers", SERVER), entry)]


@contextmanager
def injected(bridge: BridgeCommand, environment: Environment, run_folder: Path) -> Iterator[Injection]:
    [entry] = config_entries(bridge, environment)
    home, folder = entry.file.parents[1], run_folder / "gemini"
    user_config, copy = ConfigFile(entry.file), ConfigFile(folder / entry.file.relative_to(home))
    copy.text = user_config.text
    copy.remove(entry.path)
    copy.insert(entry.path, entry.value)
    copy.save()
    for name in ("history", "tmp"):  # These hold its sessions, which a later run resumes.
        (entry.file.parent / name).mkdir(parents=True, exist_ok=True)
    others = (each for each in entry.file.parent.iterdir() if each != entry.file)
    overlay = OverlayHome(home, folder, (*others, home / ".agents", home / ".env"))
    injection = Injection(variables={"GEMINI_CLI_HOME": str(folder)})
    try:
        yield injection
    finally:
        injection.warnings.extend(overlay.copy_back(skip=copy.path))
        try:
            _keep_new_settings(copy, user_config, entry.path)
        except OrkasError:
            injection.warnings.append(keep_beside(copy.path, user_config.path))


def headless(options: Sequence[str], session: str | None) -> list[str]:
    return [*options, "--output-format=stream-json", *([f"--resume={session}"] if session else ())]


def events(line: Fields) -> Iterator[ExternalEvent]:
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


def _keep_new_settings(written: ConfigFile, user_config: ConfigFile, path: tuple[str, ...]) -> None:
    """Save the settings that the user has changed in Gemini, unless the real file has changed too."""
    changed = ConfigFile(written.path)
    if changed.data in (written.data, {}):
        return
    changed.remove(path, prune=len(path) - user_config.depth_of(path))
    if (users_entry := user_config.get(path)) is not None:
        changed.insert(path, users_entry)
    user_config.text = changed.text
    user_config.save()
