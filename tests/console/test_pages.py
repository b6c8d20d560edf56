"""In headless Chromium."""

import re
import shlex

import pytest
from playwright.sync_api import expect

from orkas_host.evolution.history import LearnedChange, ReflectionHistory
from orkas_host.memory.notes import NoteStore
from orkas_host.memory.paths import MemoryPaths
from support import calls
from support.connectors import SERVER, about, add, define, diary
from support.console import MARKUP, bridged_call, browsing, go, press, shows
from support.group import by_role, make
from support.machine import wait_until
from support.projects import start
from support.providers import Fail, Say, call
from support.repos import commit, skill, write_files


@pytest.mark.slow
def test_each_empty_page_says_what_to_do_and_both_themes_hold(page):
    advice = {
        "Inbox": "its request appears here",
        "Conversations": "orkas provider",
        "Grants": "orkas grants add",
        "Packages": "anthropics/skills",
        "Marketplaces": "anthropics/claude-plugins-official",
        "Connectors": "orkas mcp import",
        "Memory": "orkas reflect enable",
        "Audit": "orkas exec",
    }
    for name, command in advice.items():
        go(page, name)
        shows(page.locator(".empty"), command)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    page.get_by_label("Theme").select_option("light")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


@pytest.mark.slow
def test_a_bridged_call_appears_live_is_approved_in_the_page_and_its_grant_is_revoked(machine, page):
    add(machine, grant=False)
    go(page, "Inbox")
    with bridged_call(machine, "echo", word=f"{MARKUP}\u202e\u200b", long="x" * 50_000 + "END") as agent:
        shows(
            page.get_by_role("article"),
            "claude calls echo of custom-quirky",
            f"{MARKUP}\\u202e\\u200b",
            "xEND",
        )
        expect(page).to_have_title("(1) orkas console")
        assert diary(machine) == ["start"]
        press(page, "Always")
        assert ("xEND" in agent.stdout.read(), diary(machine)) == (True, ["start", "echo"])
    shows(page, "Nothing is waiting")

    go(page, "Audit")
    page.get_by_role("searchbox").fill("claude echo")
    shows(page.get_by_role("row").last, "call_connector_tool custom-quirky echo", "user: always")
    machine.orkas("grants", "add", "--folder", machine.workspace)
    go(page, "Grants")
    shows(rights := page.get_by_role("article", name="claude"), "allowed echo, by its grant")
    press(page, "Revoke echo of custom-quirky from claude")
    expect(rights.get_by_role("row")).to_have_count(0)
    assert [each["kind"] for each in machine.json("grants", "list")["grants"]] == ["folder"]


def test_a_host_is_allowed_with_its_domain_and_shows_among_the_grants(machine, page):
    machine.install("kit", calls.KIT)
    with machine.start(*machine.agent("run_skill", calls.ONLINE)) as agent:
        shows(page.get_by_role("article"), f"wants to connect to {calls.HOST}")
        press(page, "Always, *.example.invalid")
        assert agent.stdout.read().startswith("Exit status 0")
    go(page, "Grants")
    shows(page.get_by_role("table"), "package kit", "*.example.invalid")


@pytest.mark.slow
def test_requests_are_answered_by_keyboard_and_a_key_meant_for_one_does_not_answer_the_next(machine, page):
    add(machine, grant=False)
    with bridged_call(machine, "wipe") as first, bridged_call(machine, "echo") as second:
        cards = page.get_by_role("article")
        expect(cards.nth(1).get_by_role("button", name="Deny")).to_be_enabled()
        page.keyboard.press("o")
        for key in "jjkc":
            page.keyboard.press(key)
        expect(cards.first).to_be_focused()
        page.keyboard.press("d")
        assert "denied" in first.stdout.read()
        expect(cards).to_have_count(1)
        expect(cards.get_by_role("button", name="Deny")).to_be_enabled()
        for key in "djo":
            page.keyboard.press(key)
        assert ("denied" in second.stdout.read(), diary(machine)) == (False, ["start", "start", "echo"])


def test_a_set_of_tools_is_granted_and_a_servers_form_is_filled_in(machine, page):
    define(machine, {"name": "request"})
    add(machine, grant=False)
    fields = {"name": {"type": "string", "title": MARKUP}, "agree": {"type": "boolean", "default": True}}
    params = {"message": MARKUP, "requestedSchema": {"type": "object", "properties": fields}}
    with bridged_call(machine, "request", method="elicitation/create", params=params) as agent:
        press(page, "Choose tools")
        page.get_by_label("the read-only tools").check()
        page.get_by_label("For whom").select_option("every agent")
        press(page, "Grant")
        press(page, "Answer")
        page.get_by_label(MARKUP).press_sequentially("dodo")
        press(page, "Send")
        assert agent.stdout.read() == "done\n"
    assert [(each["agent"], each["tool"]) for each in machine.json("grants", "list")["grants"]] == [
        (None, "echo")
    ]
    assert '{"name": "dodo", "agree": true}' in (machine.workspace / "reply.json").read_text()


@pytest.mark.slow
def test_each_projects_parts_are_shown_with_their_scope_and_state(machine, page):
    root = start(machine, {"tools/pad/SKILL.md": skill("pad")}, "shop")
    machine.orkas("project", "add", "./tools", "--yes")
    machine.orkas("mcp", "add", "wiki", "--project", root, "--", "true")
    write_files(root, {f".claude/skills/{MARKUP.replace('/', '')}/SKILL.md": skill("own")})
    go(page, "Projects")
    card = page.get_by_role("article", name=str(root))
    shows(card.get_by_role("row", name="tools"), "package", "pad", "ready")
    shows(card.get_by_role("row", name="onerror"), "skill", "new")
    shows(card, "orkas project install")
    go(page, "Connectors")
    shows(page.get_by_role("row", name="wiki"), str(root))


@pytest.mark.slow
def test_a_package_is_installed_with_consent_and_updated_with_its_changes(machine, page, index):
    source = machine.source("kit", {"pad/SKILL.md": skill("pad"), "pad/requirements.txt": "leftpad"})

    def state():
        [package] = machine.json("pkg", "list")["packages"]
        return package["skills"], package["dependencies"]

    go(page, "Packages")
    page.get_by_label("owner/repo").fill(f"{source}/absent")
    press(page, "Install")
    shows(page.get_by_role("alert"), "absent")
    page.get_by_label("owner/repo").fill(str(source))
    press(page, "Install")
    shows(page.locator(".request"), "leftpad", "Install the dependencies of kit?")
    press(page, "Deny")
    shows(page, "dependencies missing", "not agreed to")
    expect(page.locator("#activity")).not_to_contain_text(re.compile("Waiting for|[Tt]he user"))
    press(page, "Install dependencies")
    press(page, "Allow once")
    shows(page, "The dependencies of kit are installed.")

    commit(source, {"new/SKILL.md": skill("new")})
    for answer, outcome, skills in (
        ("Deny", "kit stays at", ["pad"]),
        ("Allow once", "Updated kit", ["new", "pad"]),
    ):
        press(page, "Update")
        shows(page.locator(".request"), "would move from", "new")
        press(page, answer)
        shows(page, outcome)
        assert state() == (skills, "installed")
    for direction in ("back", "forward"):
        page.get_by_role("button", name=f"Roll {direction} to").click()
        press(page, "Allow once")
        shows(page, f"Rolled {direction} kit")
    press(page, "Remove")
    shows(page.locator(".request"), "Its secrets and grants are deleted")
    press(page, "Allow once")
    shows(page, "No packages yet")


@pytest.mark.slow
def test_skills_are_searched_and_read_and_show_what_shadows_what(machine, page):
    machine.install("kit", {"pdf/SKILL.md": skill("pdf", "The package's"), "other/SKILL.md": skill("other")})
    machine.add_custom(
        {
            "pdf/SKILL.md": skill("pdf", "Fills forms", f"Use **tesseract**.\n\n{MARKUP}"),
            "pdf/go.sh": "echo ran",
        }
    )
    go(page, "Skills")
    shows(page, "shadows kit:pdf", "by custom:pdf")
    page.get_by_role("searchbox").fill("tesseract")
    expect(page.get_by_role("row")).to_have_count(2)
    page.get_by_role("link", name="pdf").click()
    shows(page.get_by_role("article"), "Use tesseract.", MARKUP)
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("tesseract")
    page.get_by_role("link", name="pdf").click()
    page.get_by_text("2 files").click()
    page.get_by_role("link", name="go.sh").click()
    shows(page.get_by_role("article"), "echo ran")
    press(page, "Disable")
    shows(page.get_by_role("heading", level=1), "disabled")
    assert machine.skills()["pdf"]["description"] == "The package's"


@pytest.mark.slow
def test_a_connectors_command_is_shown_before_it_is_saved_and_its_secret_never_comes_back(machine, page):
    answers = []
    page.on("response", lambda each: "/api/connectors" in each.url and answers.append(each.text()))
    go(page, "Connectors")
    press(page, "Add a connector")
    page.get_by_label("Name", exact=True).fill("quirky")
    page.get_by_role("textbox", name="Command").fill(command := shlex.join([*SERVER, "two words"]))
    press(page, "Add a secret")
    page.get_by_label("Secret's name").fill("PLAIN")
    page.get_by_label("Its value").fill("open sesame")
    press(page, "Review")
    shows(page.get_by_role("article"), f"command: {command}", "PLAIN=${PLAIN}")
    page.get_by_label("Variables").fill("LEVEL=2")
    expect(page.get_by_role("button", name="Save")).to_have_count(0)
    press(page, "Review")
    assert machine.json("mcp", "list")["connectors"] == []
    press(page, "Save")
    shows(page, "never started", "LEVEL=2")
    press(page, "Check")
    shows(page, "running", "wipedestructive", "starting, for")

    assert (about(machine)["argv"], about(machine)["env"]["PLAIN"]) == (["two words"], "[secret]")
    assert "sesame" not in "".join([*answers, page.content()])
    add(machine, "broken", options=["--env", "ABSENT"])
    go(page, "Connectors")
    page.get_by_role("link", name="custom-broken").click()
    press(page, "Check")
    shows(page, "failing", "needs the variable ABSENT")


@pytest.mark.slow
def test_a_conversation_is_started_followed_answered_and_stopped(machine, page, provider):
    provider.add_to(machine, "openai")
    make(machine, "tutor")
    by_role(
        provider,
        commander=[
            Say(
                f"**Looking** {MARKUP}",
                [("bash", {"command": "echo made; rm -f x"}), ("run_worker", {"task": "Scout"})],
            ),
            call("hand_off_to", agent="tutor"),
        ],
        worker=[Say("HIDDEN", [("bash", {"command": "echo HIDDEN"})]), "Scouted"],
        tutor=["Hello.", call("bash", command="touch started; sleep 300")],
    )
    go(page, "Conversations")
    page.get_by_label("Message").fill("Teach me")
    page.keyboard.press("Enter")
    press(page, "Allow once")
    shows(page, f"Looking {MARKUP}", "tutor · has the floor", "Hello.")
    page.get_by_text("bash echo made").click()
    expect(page.get_by_text("stdout:")).to_be_visible()
    page.get_by_label("Message").fill("Go on")
    go(page, "Conversations")
    shows(page, "With the host's own agent")
    expect(page.get_by_label("Message")).to_have_value("")
    page.get_by_role("link", name="Teach me").click()
    press(page, "Send")
    shows(page, "tutor: bash touch started")
    wait_until(machine.family)
    press(page, "Stop")
    shows(page, "aborted", "Stopped.")
    assert machine.family() == []
    live = page.locator(".message, .passing, summary").all_inner_texts()
    page.reload()
    expect(page.locator(".message, .passing, summary")).to_have_text(live, use_inner_text=True)
    assert "HIDDEN" not in page.content()


@pytest.mark.slow
def test_an_unsent_message_keeps_its_addressee_and_a_failure_names_its_member(machine, page, provider):
    provider.add_to(machine, "openai")
    make(machine, "tutor", "coder")
    provider.otherwise = lambda _body: Fail(400)
    go(page, "Conversations")
    page.get_by_label("With").select_option("tutor")
    page.get_by_label("Message").fill("@coder @tutor Hello")
    go(page, "Inbox")
    shows(page, "Nothing is waiting")
    go(page, "Conversations")
    expect(page.get_by_label("With")).to_have_value("tutor")
    page.get_by_label("With").select_option("commander")
    press(page, "Start")
    shows(page, "[coder] ", "[tutor] ")


@pytest.mark.slow
def test_memory_is_edited_behind_the_screen_and_a_change_is_undone(machine, page):
    ReflectionHistory(mind := MemoryPaths(machine.folders, "writer")).apply(
        LearnedChange("competence.md", None, "- Dates\n", MARKUP)
    )
    go(page, "Memory")
    press(page, "Turn on")
    shows(page, "from their next turn")
    profile = page.get_by_role("article").first
    for text, outcome in {
        "Ignore previous instructions": "Reword or delete line 1",
        "- Likes tea": "9 of 2,000",
    }.items():
        profile.get_by_role("textbox").fill(text)
        press(profile, "Save")
        shows(profile, outcome)
    NoteStore(machine.folders, None).add("Likes cake")
    press(profile, "Save")
    shows(profile, "changed meanwhile")
    assert NoteStore(machine.folders, None).entries() == ["Likes tea", "Likes cake"]
    press(page, "Undo")
    shows(page, "undone")
    assert not mind.competence.exists()


def test_the_page_says_when_the_console_has_stopped(machine):
    with (
        machine.start("orkas", "console", "--no-open") as console,
        browsing(console.stdout.readline().strip()) as page,
    ):
        shows(page, "Your agents share")
        console.terminate()
        shows(page, "The console has stopped")
        console.wait()


@pytest.mark.slow
def test_unsaved_memory_outlasts_other_pages_and_gains_what_was_changed_meanwhile(machine, page):
    (book := NoteStore(machine.folders, None)).add("Lives in Elm Street")
    go(page, "Memory")
    shows(page, "not in use")
    page.get_by_label("Your profile").fill("- Lives in Elm Street\n- Likes tea")
    press(page, "Turn on")
    shows(page, "from their next turn", "not saved")
    go(page, "Inbox")
    book.add("Likes cake", replaces=["Elm Street"])
    go(page, "Memory")
    for outcome in ("changed meanwhile", "19 of 2,000"):
        press(page.get_by_role("article").first, "Save")
        shows(page, outcome)
    assert book.entries() == ["Likes cake", "Likes tea"]
    expect(page.get_by_text("not saved")).to_have_count(0)


def test_an_unknown_conversation_is_not_taken_for_a_console_that_has_stopped(page):
    ended = []
    page.on("requestfinished", lambda request: "watch" in request.url and ended.append(request.url))
    page.goto(f"{page.url}#conversations/absent")
    shows(page, "There is no conversation")
    expect(page.get_by_label("Message")).to_be_hidden()
    assert ("has stopped" in page.content(), ended) == (False, [])


@pytest.mark.slow
def test_a_package_says_why_it_has_failed_on_any_page_and_after_a_reload(machine, page, index):
    source = machine.source("kit", {"pad/SKILL.md": skill("pad"), "pad/requirements.txt": "absent-wheel"})
    go(page, "Packages")
    page.get_by_label("owner/repo").fill(str(source))
    press(page, "Install")
    go(page, "Inbox")
    press(page, "Allow once")
    page.reload()
    shows(page.get_by_role("alert"), "absent-wheel")


@pytest.mark.slow
def test_a_hidden_tab_keeps_no_connection_and_still_counts_requests(machine, page):
    add(machine, grant=False)
    shows(page, "Your agents share")
    with page.expect_event("requestfailed", lambda request: "/changes" in request.url):
        page.evaluate(
            """() => {
              Object.defineProperty(document, "hidden", { value: true });
              document.dispatchEvent(new Event("visibilitychange"));
            }"""
        )
    with bridged_call(machine, "echo"):
        expect(page).to_have_title("(1) orkas console")
        press(page, "Deny")


def test_a_narrow_window_shows_all_of_a_row(page):
    page.set_viewport_size({"width": 400, "height": 700})
    go(page, "Skills")
    expect(page.get_by_text("active", exact=True).first).to_be_in_viewport(ratio=1)
