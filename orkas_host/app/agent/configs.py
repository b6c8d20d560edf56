"""What each of the host's own plugins takes. `orkas config` imports this, so it stays light."""

from dataclasses import dataclass


def _within(name: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise ValueError(f"{name} should be from {least:,} to {most:,}")


@dataclass(frozen=True)
class Plain:
    pass


@dataclass(frozen=True)
class Section:
    text: str = ""


@dataclass(frozen=True)
class Instructions:
    files: tuple[str, ...] = ("AGENTS.md",)
    characters: int = 32_000

    def __post_init__(self) -> None:
        _within("characters", self.characters, 1, 1_000_000)


@dataclass(frozen=True)
class Skills:
    characters: int = 8_000

    def __post_init__(self) -> None:
        _within("characters", self.characters, 1_000, 1_000_000)


@dataclass(frozen=True)
class Shell:
    job_seconds: float = 24 * 3600.0

    def __post_init__(self) -> None:
        _within("job_seconds", self.job_seconds, 1, 30 * 24 * 3600)


@dataclass(frozen=True)
class Providers:
    use: tuple[str, ...] = ()
    """By default, all."""
    model: str = ""


@dataclass(frozen=True)
class Results:
    tokens: int = 16_000

    def __post_init__(self) -> None:
        _within("tokens", self.tokens, 200, 1_000_000)


@dataclass(frozen=True)
class Repeats:
    nudge: int = 3
    stop: int = 5
    turns: int = 25

    def __post_init__(self) -> None:
        _within("nudge", self.nudge, 2, 1000)
        _within("stop", self.stop, 2, 1000)
        _within("turns", self.turns, 1, 100_000)


@dataclass(frozen=True)
class Compaction:
    at: float = 0.8

    def __post_init__(self) -> None:
        _within("at", self.at, 0.4, 0.95)


CONFIGS: dict[str, type] = {
    "section": Section,
    "rules": Section,
    "manner": Section,
    "role": Plain,
    "instructions": Instructions,
    "skills": Skills,
    "connectors": Plain,
    "knowledge": Plain,
    "files": Plain,
    "shell": Shell,
    "acquiring": Plain,
    "dispatching": Plain,
    "workspace": Plain,
    "competence": Plain,
    "memory": Plain,
    "providers": Providers,
    "results": Results,
    "repeats": Repeats,
    "compaction": Compaction,
}
