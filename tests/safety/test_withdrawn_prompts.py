"""An answer that is typed for a request that has just been withdrawn reaches no other."""

import pytest

from support.calls import KIT, ONLINE, pending, runs
from support.group import by_role, make
from support.machine import read_until, wait_until
from support.providers import call
from support.window import chatting


def test_in_approvals_watch(machine):
    machine.install("kit", KIT)
    argv = ["orkas", "exec", "--", *machine.agent("run_skill", ONLINE)]
    with machine.in_terminal("orkas", "approvals", "watch") as (_, terminal), machine.start(*argv) as first:
        read_until(terminal, "[d]eny?")
        with machine.start(*argv) as second:
            wait_until(lambda: len(pending(machine)) == 2)
            request = pending(machine)[1]
            first.kill()
            read_until(terminal, "no longer waiting", request.id)
            terminal.write(b"a\nd\n")
            assert "the user denied" in second.stdout.read()
    assert (runs(machine), machine.json("grants", "list")["grants"]) == ([], [])


@pytest.mark.parametrize("answered", ["elsewhere", "here"])
def test_in_the_chat(machine, provider, answered):
    provider.add_to(machine, "openai")
    make(machine, "coder", "tutor")
    (machine.workspace / "kept").touch()
    by_role(provider, **{name: [call("bash", command="rm kept"), "Fine."] for name in ("coder", "tutor")})
    with chatting(machine) as window:
        window.says("@coder @tutor Tidy up")
        wait_until(lambda: len(pending(machine)) == 2)
        window.shows(then="[d]eny?")
        first, second = sorted(pending(machine), key=lambda each: each.id not in window.text)
        if answered == "here":
            window.type("d\r")
        else:
            machine.orkas("approvals", "deny", first.id)
            window.shows(second.id)
            window.type("o\r")
            window.shows("has answered nothing")
        window.shows(second.id, then="[d]eny?")
        window.type("d\r")
        wait_until(lambda: not pending(machine))
    assert (machine.workspace / "kept").exists()
