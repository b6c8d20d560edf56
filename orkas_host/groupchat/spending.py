"""Count what all agents of a conversation have used since the user last said to go on."""

from dataclasses import dataclass

from orkas_host.engine.events import Usage


@dataclass
class Spending:
    steps: int = 0
    tokens: int = 0
    is_stopped: bool = False
    """The user has refused to go on, and has sent no message since."""

    def add(self, usage: Usage) -> None:
        """Add one request. A cached token counts a tenth, which is about what it costs."""
        self.steps += 1
        self.tokens += usage.input - usage.cached * 9 // 10 + usage.output
