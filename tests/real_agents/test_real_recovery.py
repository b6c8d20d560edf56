"""The real agents go on after the service is killed."""

import pytest

from support.bridges import kill_service
from support.calls import KIT, OFFLINE, ONLINE, pending, runs
from support.machine import wait_until


@pytest.mark.parametrize("way", ["exec", "connect"])
def test_the_model_hears_that_the_outcome_is_unknown_and_its_next_call_works(machine, model, cli, way):
    machine.install("kit", KIT)
    if way == "connect":
        machine.orkas("connect", cli.name)
    model.script(("run_skill", ONLINE), ("run_skill", OFFLINE))
    (task := machine.root / "task").write_text("Fetch it")
    under = ["orkas", "exec", "--"] if way == "exec" else []
    with task.open() as stdin, machine.start(*under, *cli.headless, stdin=stdin) as process:
        wait_until(lambda: pending(machine), 90)
        kill_service(machine)
        said = process.communicate()[1]
    assert "outcome of this call is unknown" in model.heard
    assert (runs(machine), "never loaded" in said) == (["fetch"], False)
