"""Each built-in plugin's config. `orkas config` imports this module, so it stays light."""

from dataclasses import dataclass


def _check_range(name: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise ValueError(f"{name} should be from {least:,} to {most:,}")


@dataclass(frozen=True)
class EmptyConfig:
    pass


@dataclass(frozen=True)
class SectionConfig:
    text: str = ""


@dataclass(frozen=True)
class InstructionsConfig:
    files: tuple[str, ...] = ("AGENTS.md",)
    characters: int = 32_000

    def __post_init__(self) -> None:
        _check_range("characters", self.characters, 1, 1_000_000)


@dataclass(frozen=True)
class SkillsConfig:
    characters: int = 8_000

    def __post_init__(self) -> None:
        _check_range("characters", self.characters, 1_000, 1_000_000)


@dataclass(frozen=True)
class ShellConfig:
    job_seconds: float = 24 * 3600.0

    def __post_init__(self) -> None:
        _check_range("job_seconds", self.job_seconds, 1, 30 * 24 * 3600)


@dataclass(frozen=True)
class ProvidersConfig:
    use: tuple[str, ...] = ()
    """If this is empty, all providers are used."""
    model: str = ""


@dataclass(frozen=True)
class ResultsConfig:
    tokens: int = 16_000

    def __post_init__(self) -> None:
        _check_range("tokens", self.tokens, 200, 1_000_000)


@dataclass(frozen=True)
class RepeatsConfig:
    nudge: int = 3
    stop: int = 5
    turns: int = 25

    def __post_init__(self) -> None:
        _check_range("nudge", self.nudge, 2, 1000)
        _check_range("stop", self.stop, 2, 1000)
        _check_range("turns", self.turns, 1, 100_000)


@dataclass(frozen=True)
class BudgetConfig:
    steps: int = 500
    tokens: int = 10_000_000

    def __post_init__(self) -> None:
        _check_range("steps", self.steps, 1, 10**9)
        _check_range("tokens", self.tokens, 1, 10**12)


@dataclass(frozen=True)
class CompactionConfig:
    at: float = 0.8

    def __post_init__(self) -> None:
        _check_range("at", self.at, 0.4, 0.95)


CONFIGS: dict[str, type] = {
    "section": SectionConfig,
    "rules": SectionConfig,
    "manner": SectionConfig,
    "role": EmptyConfig,
    "instructions": InstructionsConfig,
    "skills": SkillsConfig,
    "connectors": EmptyConfig,
    "knowledge": EmptyConfig,
    "files": EmptyConfig,
    "shell": ShellConfig,
    "acquiring": EmptyConfig,
    "dispatching": EmptyConfig,
    "workspace": EmptyConfig,
    "competence": EmptyConfig,
    "memory": EmptyConfig,
    "providers": ProvidersConfig,
    "results": ResultsConfig,
    "repeats": RepeatsConfig,
    "budget": BudgetConfig,
    "compaction": CompactionConfig,
}
