import io
import threading
from functools import partial

import pytest
from rich.console import Console

from orkas_host.cli.chat.markdown import TerminalMarkdown
from support.machine import wait_until
from support.providers import Say, call
from support.repos import skill
from support.window import chatting


@pytest.fixture
def chat(machine, provider):
    provider.add_to(machine, "openai")
    return partial(chatting, machine)


def test_markdown_is_drawn_as_it_streams_and_a_message_can_be_typed_meanwhile(chat, provider):
    reply = "# Plan\n\nThis is **bold** &#27;]0;title&#7; text.\n\n```python\nx = 1\n\ny = 2\n```\n\n"
    reply += "- one\n- two last"
    provider.steps += [Say(reply, gate=(gate := threading.Event())), "Noted."]
    with chat() as window:
        window.says("Hello")
        text = window.shows("> Hello", "bold", "• two", "Working.")
        assert ("last" in text, "**" in text, window.style_of("bold").bold) == (
            False,
            False,
            True,
        )
        window.says("Also this")
        window.shows("> Also this", then=">")
        gate.set()
        text = window.shows("• one", "• two last", "Noted.")
        assert (text.count("• one"), "```" in text, window.screen.title) == (1, False, "")
    assert provider.requests[1].body["messages"][-1]["content"] == "Also this"


def test_tool_cards_and_an_inline_approval_that_typing_ahead_does_not_answer(chat, provider, machine):
    (machine.workspace / "a").write_text("old\n")
    provider.steps += [call("read_file", path="a"), call("edit_file", path="a", old="old", new="new")]
    provider.steps += [Say("Now this", [("bash", {"command": "rm a"})], gate=(gate := threading.Event()))]
    with chat() as window:
        window.says("Change it")
        window.shows("● read_file a", "● edit_file a", "- old", "+ new", "Now", then=">")
        window.type("y")
        window.shows(then="> y")
        gate.set()
        window.shows('command: "rm a"', "cannot be undone", "A question waits")
        window.type("\r")
        window.shows("still open", then="[o]nce, or [d]eny?")
        assert (machine.workspace / "a").exists()
        window.type("o\r")
        window.shows("Allowed once.", "● bash rm a", "Done.")
    assert not (machine.workspace / "a").exists()


def test_ctrl_c_stops_the_turn_and_history_and_the_conversation_come_back(chat, provider, machine):
    provider.steps += [call("bash", command="touch started; sleep 300")]
    with chat() as window:
        window.says("Wait a while")
        window.shows("○ bash touch started", then=">")
        wait_until(machine.family)
        window.type("\x03")
        window.shows("Stopped.", then=">")
        assert machine.family() == []
        window.type("\x04")
        assert window.process.wait() == 0
    with chat("--continue") as window:
        window.shows("> Wait a while", "✗ bash", then=">")
        wait_until(lambda: window.type("\x1b[A") or window.text.endswith("> Wait a while"))
        window.type("\r")
        window.shows("Done.")
    assert len(machine.json("conversation", "list")["conversations"]) == 1


@pytest.mark.slow
def test_a_chat_goes_on_after_the_service_has_stopped_and_misses_nothing(chat, provider, machine):
    provider.steps += [call("bash", command="touch started; sleep 300"), "Meanwhile."]
    with chat() as window:
        window.says("Wait")
        window.shows("○ bash", then=">")
        machine.orkas("service", "stop")
        window.shows("Send a message to go on")
        wait_until(lambda: "○ bash" not in window.text)
        machine.orkas("run", "--continue", "From elsewhere")
        window.says("Again")
        window.shows("> From elsewhere", "✗ bash touch", "Meanwhile.", "> Again", "Done.")
        assert window.text.count("> Wait") == 1


@pytest.mark.slow
def test_an_answer_after_the_service_has_stopped_is_followed(chat, provider, machine):
    provider.steps += [call("bash", command="rm -f a")]
    with chat() as window:
        window.says("Tidy up")
        window.shows(then="[d]eny?")
        machine.orkas("service", "stop")
        window.shows("Send a message to go on", then="[d]eny?")
        window.type("o\r")
        window.shows("● bash rm -f a", "Done.", then=">")


def test_a_slash_completes_and_loads_a_skill(chat, provider, machine):
    machine.add_custom({"release/SKILL.md": skill("release", "Ships it", "THE STEPS")})
    with chat() as window:
        window.says("/relaese")
        window.shows("no skill", then=">")
        window.type("/rel")
        window.shows("Ships it")
        window.type("\t now\r")
        window.shows("asked for the skill release", "Done.")
        window.says("/new")
        window.shows("A new conversation.")
        window.says("Hi")
        wait_until(lambda: len(provider.requests) == 2)
    assert ["THE STEPS" in str(each.body["messages"]) for each in provider.requests] == [True, False]


def test_a_chat_needs_a_terminal(machine):
    assert "orkas run" in machine.orkas("chat", status=1).stderr


@pytest.mark.parametrize(
    "text",
    [
        "Use List<String> in __init__.py",
        "<details>More</details>",
        "2*3*4 and 2**3 or 4**5",
        "rm -rf packages/*/dist/*.map",
        "src/**/test/**/*.py",
        "**/*.pyc and **/*.log",
        r"C:\Users\me\.ssh &amp; \*",
        "[ERROR]: failed",
    ],
)
def test_markdown_loses_no_character_of_a_name(text):
    assert drawn(text).strip() == text


def test_markdown_folds_a_long_cell_and_sends_the_terminal_no_command():
    assert drawn(f"|a|b|\n|-|-|\n|{'x' * 70}|y|").count("x") == 70
    assert "a | b" in drawn("|a|b|\n|-|-|\n|x|`a | b`|")
    assert drawn("A **bold**, (*this*) and 这**重点**了").strip() == "A bold, (this) and 这重点了"
    assert "\x1b" not in drawn("<http://a/%1b[8mhidden> &#27;[8m \x1b[8m")


def drawn(text):
    (console := Console(file=io.StringIO(), width=40)).print(TerminalMarkdown(text))
    return console.file.getvalue()
