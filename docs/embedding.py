"""Embeds the host in a Python program, and gives its agent a tool and a guard.

python embedding.py "How many words are in README.md?"
"""

import sys

import anyio

from orkas_host.api import Call, Host, Order, Scope, Signature

COUNT = Signature(
    "count",
    "Count the words in a text.",
    {"text": {"type": "string"}},
    required=("text",),
    read_only=True,
)


def words(scope: Scope, config: dict[str, str]) -> None:
    def count(text: str) -> str:
        return str(len(text.split()))

    def keep_the_manuscript(call: Call) -> str | None:
        is_write = call.tool in ("edit_file", "write_file")
        return "That file is finished." if is_write and call.targets["path"] == config["keep"] else None

    scope.tool(COUNT, count)
    scope.section("Count words with words__count. Never guess.")
    scope.guard(keep_the_manuscript)


async def main(prompt: str) -> None:
    async with Host() as host:
        await host.use(words, {"keep": "manuscript.md"})
        conversation, ending = await host.conversations.ask(Order(prompt))
        print(f"{conversation} is {ending.status}: {ending.text}")


if __name__ == "__main__":
    anyio.run(main, sys.argv[1])
