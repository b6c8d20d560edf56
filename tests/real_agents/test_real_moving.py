"""A real agent starts an exported server by itself, and reaches it through the bridge after `setup`."""

from support.connectors import CALL, add, diary, use


def test_a_server_goes_into_an_agent_and_comes_back(machine, model, cli):
    add(machine, grant=False, options=["--env", "MODE=fast lane"])
    [place] = machine.json("mcp", "export", "--to", cli.name)["exported"]
    machine.orkas("mcp", "remove", "quirky")
    if cli.name == "codex":  # It would not wait for the server.
        with open(place["path"], "a") as config:
            config.write("required = true\n")
    machine.run(*cli.headless, stdin="Hello")
    assert "start" in diary(machine)

    assert [each["name"] for each in machine.json("setup", "--yes", "--no-model")["moved"]] == ["quirky"]
    machine.orkas("grants", "add", "--agent", cli.name, "--connector", "quirky", "--all-tools")
    model.script((CALL, use("about")))
    machine.run(*cli.headless, stdin="Use it")
    assert "fast lane" in model.heard
    machine.orkas("uninstall", "--yes")
    assert machine.json("doctor")["connections"] == []
