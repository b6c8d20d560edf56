"""Each page follows the host, whoever makes the change, and a request is in view wherever the user is."""

import json
import shlex
import subprocess
import threading

import pytest
from playwright.sync_api import expect

from orkas_host.connectors.store import Connectors
from orkas_host.safety.vault.store import Vault
from support.calls import write_rules
from support.connectors import CALL, SERVER, about, add, use
from support.console import bridged_call, go, press, shows
from support.group import by_role
from support.providers import Say, call
from support.repos import commit, make_repo, skill, write_files

pytestmark = pytest.mark.slow

PHONE = {"width": 390, "height": 740}


def agent_calls(machine, tool):
    return machine.run("orkas", "exec", "--agent", "tester", "--", *machine.agent(CALL, use(tool))).stdout


def in_view(*locators):
    for each in locators:
        expect(each).to_be_in_viewport(ratio=1)


def test_a_server_is_failing_from_its_crash_until_it_works_again_and_its_log_ends_in_view(machine, page):
    add(machine, options=["--shared"])
    agent_calls(machine, "echo")
    go(page, "Connectors")
    agent_calls(machine, "crash")
    shows(row := page.get_by_role("row", name="quirky"), "failing")
    page.reload()
    shows(row, "failing")
    agent_calls(machine, "echo")
    shows(row, "running")

    with next(machine.folders.logs.rglob("custom-quirky.log")).open("a") as log:
        log.writelines(f"line {number}\n" for number in range(300))
    row.get_by_role("link").click()
    shows(log := page.locator(".log"), "line 299")
    hidden_below = "box => box.firstChild.getBoundingClientRect().bottom - box.getBoundingClientRect().bottom"
    assert (log.evaluate(hidden_below) < 2, log.evaluate("box => box.scrollHeight > box.clientHeight")) == (
        True,
        True,
    )


def test_a_form_is_read_as_a_shell_would_and_an_edit_keeps_what_is_hidden(machine, page):
    write_files(machine.home, {"notes.py": ""})
    go(page, "Connectors")
    press(page, "Add a connector")
    page.get_by_label("Name", exact=True).fill("quirky")
    page.get_by_role("textbox", name="Command").fill(f"export LEVEL=1\n{shlex.join(SERVER)} \\\n ~/notes.py")
    page.get_by_label("Variables").fill('MODE="fast lane"\nexport FOO=bar\nAPI_KEY=walrus-tusk-42')
    for label in ("Review", "Save", "Edit"):
        press(page, label)
    variables = page.get_by_label("Variables")
    assert "walrus" not in variables.input_value()
    variables.fill(variables.input_value().replace("bar", "baz"))
    for label in ("Review", "Save"):
        press(page, label)
    shows(page, "FOO=baz", "never started")
    found = about(machine)
    assert found["argv"] == [str(machine.home / "notes.py")]
    assert [found["env"][name] for name in ("LEVEL", "MODE", "FOO")] == ["1", "fast lane", "baz"]
    stored = Connectors(machine.folders, Vault(machine.folders, {})).open("custom-quirky").stored
    assert stored.config.env["API_KEY"] == "walrus-tusk-42"


def test_rights_show_what_allows_them_and_a_bad_rule_hides_no_grant(machine, page):
    for name in ("quirky", "other"):
        add(machine, name, grant=False)
        machine.orkas("mcp", "tools", name)
    go(page, "Grants")
    with bridged_call(machine, "echo"):
        press(page, "Choose tools")
        page.get_by_label("the read-only tools").check()
        page.get_by_label("For whom").select_option("every agent")
        press(page, "Grant")
        expect(page.locator(".request")).to_have_count(0)
    write_rules(
        machine, '[[rules]]\naction = "allow"\ntool = "call_connector_tool"\narguments.connector = "other"'
    )
    rights = page.get_by_role("article", name="commander")
    shows(rights.get_by_role("row", name="quirky"), "allowed echo, by a grant for every agent", "asks")
    shows(rights.get_by_role("row", name="other"), "allowed 13 tools, by rule 1", "asks wipe")
    write_rules(machine, '[[rules]]\naction = "deny"\narguments.connector = "other"\nunless.tool = "about"')
    shows(rights.get_by_role("row", name="other"), "asks about", "denied 13 tools, by rule 1")
    write_rules(machine, '[[rules]]\naction = "deny"\narguments.connector = "other"')
    shows(rights.get_by_role("row", name="other"), "denied every tool, by rule 1")
    machine.orkas("mcp", "disable", "other")
    expect(rights.get_by_role("row", name="other")).to_have_count(0)
    write_rules(machine, '[[rules]]\naction = "alow"')
    shows(page.get_by_role("alert"), "rule 1 needs action")
    in_view(page.get_by_role("button", name="Revoke"))


def test_a_request_is_withdrawn_when_its_connector_changes_or_goes(machine, page):
    add(machine, grant=False)
    go(page, "Audit")
    for change, word in ((["edit", "quirky", "--env", "A=1"], "changed"), (["remove", "quirky"], "removed")):
        with bridged_call(machine, "echo") as agent:
            expect(page.locator(".request")).to_have_count(1)
            machine.orkas("mcp", *change)
            assert f"was {word} while this call waited" in agent.stdout.read()
        expect(page.locator(".request")).to_have_count(0)
        shows(page.get_by_role("row").nth(1), "refused", f"connector {word}")
    assert machine.json("grants", "list")["grants"] == []


@pytest.mark.parametrize("size", [{"width": 1200, "height": 760}, PHONE], ids=["desktop", "phone"])
def test_who_asks_stays_in_view_with_the_answers_however_long_the_arguments(machine, page, size):
    page.set_viewport_size(size)
    add(machine, grant=False)
    long = "\n".join(map(str, range(400)))
    with bridged_call(machine, "wipe", a="123", b=123, long=long), bridged_call(machine, "echo", long=long):
        cards = page.locator(".request")
        expect(cards).to_have_count(2)
        shows(cards.first, 'a"123"b123', "text, 400 lines")
        assert [each.locator(".tag.bad").count() for each in cards.all()] == [1, 0]
        for card in cards.all():
            page.keyboard.press("j")
            in_view(card.get_by_role("heading"), card.get_by_role("button", name="Deny"))


def test_an_update_outlasts_a_reload_and_asks_in_view_at_the_end_of_a_long_list(machine, page):
    for name in "abcdef":
        machine.install(name, {f"{name}/SKILL.md": skill(name)})
    commit(machine.root / "sources/f", {"new/SKILL.md": skill("new")})
    go(page, "Packages")
    press(card := page.get_by_role("article", name="f", exact=True), "Update")
    in_view(page.locator(".request .question"), page.get_by_role("button", name="Allow once"))
    page.reload()
    press(page, "Allow once")
    shows(page.locator(".operation"), "done", "Updated f")
    shows(card, "new")


def test_an_agents_install_shows_its_outcome_and_its_package(machine, page, index):
    source = machine.source("kit", {"pad/SKILL.md": skill("pad"), "pad/requirements.txt": "leftpad"})
    go(page, "Packages")
    with machine.start(
        "orkas", "exec", "--agent", "claude", "--", "orkas", "pkg", "install", source, "--yes"
    ) as agent:
        press(page, "Allow once")
        assert agent.wait() == 0
    shows(page.locator(".operation"), "claude ran", "done")
    shows(page.get_by_role("article", name="kit"), "pad")
    press(page, "Dismiss")
    expect(page.locator(".operation")).to_have_count(0)


def test_a_long_conversation_streams_asks_in_view_and_ends_in_the_list(machine, page, provider):
    provider.add_to(machine, "openai")
    first, last = threading.Event(), threading.Event()
    long = "\n\n".join(f"Paragraph {number}" for number in range(80))
    steps = [
        Say(f"{long} Finis", [("bash", {"command": "rm -f x"})], gate=first),
        Say("All said.", gate=last),
    ]
    by_role(provider, commander=steps)
    go(page, "Conversations")
    page.get_by_label("Message").fill("Tidy up")
    page.keyboard.press("Enter")
    shows(page, "Paragraph 79")
    expect(page.get_by_text("Finis")).to_have_count(0)
    first.set()
    in_view(page.locator(".request"), page.get_by_label("Message"), page.get_by_text("Finis"))
    press(page, "Deny")
    shows(page.locator(".tool summary"), "denied")
    expect(page.get_by_text("Paragraph 79")).to_have_count(1)
    go(page, "Conversations")
    shows(row := page.get_by_role("row", name="Tidy up"), "running")
    last.set()
    shows(row, "done")


def test_every_skill_is_found_and_read_whole_and_says_why_it_stays_disabled(machine, page):
    files = {f"pad/scripts/{number}.py": "" for number in range(200)}
    files |= {
        "pad/SKILL.md": skill("pad", "Pads walruses", "Read me first."),
        "pad/big.md": "x\n" * 60_000 + "END",
    }
    machine.install("kit", files | {"more/pad/SKILL.md": skill("pad", "The second", "Other words.")})
    machine.orkas("pkg", "disable", "kit")
    go(page, "Skills")
    page.get_by_role("row", name="The second").get_by_role("link").click()
    shows(page.get_by_role("article"), "Other words.")
    page.go_back()
    page.get_by_role("searchbox").fill("walruses")
    expect(page.get_by_role("row")).to_have_count(2)
    page.get_by_role("link", name="pad", exact=True).click()
    in_view(page.get_by_text("Read me first.", exact=True))
    press(page, "Enable")
    expect(page.locator("#notice")).to_contain_text("until you enable its package, kit")
    page.get_by_text("202 files").click()
    page.get_by_role("link", name="big.md").click()
    shows(page.get_by_role("article"), "END")


def test_the_audit_is_filtered_by_decider_and_gains_new_calls(machine, page):
    add(machine)
    go(page, "Audit")
    page.get_by_role("searchbox").fill("grant")
    shows(page, "No call matches")
    agent_calls(machine, "echo")
    shows(page.get_by_role("row").last, "tester", "echo", "grant")


def test_the_first_page_says_what_is_connected_what_is_not_ready_and_what_to_do(machine, page):
    shows(page, "No agent was found", "Install a package")
    write_files(machine.home, {".codex/config.toml": ""})
    press(page, "Connect codex")
    shows(page.get_by_role("region", name="Agents"), "codex connected")
    add(machine, "quirky", "broken")
    agent_calls(machine, "echo")
    shows(faults := page.get_by_role("region", name="Not ready"), "custom-quirky")
    faults.get_by_role("link").click()
    shows(page, "failing", "no such database")


def test_a_job_is_listed_and_stopped(machine, page, provider):
    provider.add_to(machine, "openai")
    by_role(provider, commander=[call("bash", command="touch started; sleep 300", background=True)])
    with machine.start("orkas", "run", "Start it", stdin=subprocess.DEVNULL) as run:
        shows(jobs := page.get_by_role("region", name="Jobs"), "commander")
        assert machine.family()
        jobs.get_by_role("button").click()
        expect(jobs).to_have_count(0)
        run.wait()
        assert machine.family() == []


def test_a_marketplace_is_added_and_searched_and_its_plugin_installed(machine, page):
    plugins = [
        {"name": name, "source": f"./{name}", "description": f"For {name}"} for name in ("tea", "cake")
    ]
    files = {f"{name}/skills/{name}/SKILL.md": skill(name) for name in ("tea", "cake")}
    files[".claude-plugin/marketplace.json"] = json.dumps({"name": "acme", "plugins": plugins})
    go(page, "Marketplaces")
    page.get_by_label("owner/repo").fill(str(make_repo(machine.root / "market", files)))
    press(page, "Add")
    shows(page, "2 plugins")
    page.get_by_role("searchbox").fill("cake")
    expect(page.get_by_role("row")).to_have_count(2)
    press(page, "Install cake@acme")
    shows(page.get_by_role("row", name="cake"), "installed")
    go(page, "Packages")
    expect(page.get_by_role("article", name="cake").get_by_role("link")).to_have_text("cake")
