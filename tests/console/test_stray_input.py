"""A key or a click that was meant for one button reaches no other."""

import pytest
from playwright.sync_api import expect

from support.connectors import add, diary
from support.console import bridged_call, go, press, shows
from support.group import by_role, make
from support.providers import call


def middle_of(button):
    expect(button).to_be_enabled()
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def stop_the_clock(page):
    page.clock.install()
    page.clock.pause_at("2100-01-01")


def posts_of(page):
    """A script's `fetch` is recorded at once, so this shows that an input has sent nothing."""
    page.evaluate(
        """() => {
          const send = fetch;
          window.posts = [];
          window.fetch = (path, options) => (options?.method && posts.push(path), send(path, options));
        }"""
    )
    return lambda: page.evaluate("posts")


@pytest.mark.slow
@pytest.mark.parametrize("way", ["key", "click"])
def test_an_answer_to_a_withdrawn_request_does_not_reach_the_next_however_late(machine, page, way):
    add(machine, grant=False)
    go(page, "Inbox")
    with bridged_call(machine, "echo") as first, bridged_call(machine, "wipe") as second:
        cards, posts = page.get_by_role("article"), posts_of(page)
        expect(cards).to_have_count(2)
        page.mouse.move(*(place := middle_of(cards.first.get_by_role("button", name="Allow once"))))
        page.keyboard.press("j")
        first.kill()
        expect(cards).to_have_count(1)
        assert middle_of(cards.get_by_role("button", name="Allow once")) == place

        page.keyboard.press("a") if way == "key" else page.mouse.click(place[0] + 1, place[1])
        assert posts() == []
        page.mouse.click(*place)
        if way == "click":
            assert ("denied" in second.stdout.read(), diary(machine)) == (False, ["start", "start", "wipe"])


@pytest.mark.slow
@pytest.mark.parametrize("first_is", ["answered", "withdrawn"])
def test_a_pointer_that_has_rested_since_a_click_is_guarded_too(machine, page, first_is):
    add(machine, grant=False)
    go(page, "Inbox")
    cards = page.get_by_role("article")
    with (
        bridged_call(machine, "echo") as first,
        bridged_call(machine, "echo") as second,
        bridged_call(machine, "wipe"),
    ):
        expect(cards).to_have_count(3)
        page.mouse.move(*(place := middle_of(cards.first.get_by_role("button", name="Allow once"))))
        if first_is == "withdrawn":
            first.kill()
            expect(cards).to_have_count(2)
        page.mouse.click(*place)
        expect(cards).to_have_count(2)
        posts = posts_of(page)
        second.kill()
        expect(cards).to_have_count(1)
        assert middle_of(cards.get_by_role("button", name="Allow once")) == place

        page.mouse.click(*place)
        assert posts() == []
        page.mouse.click(*place)
        assert len(posts()) == 1


@pytest.mark.slow
def test_a_request_that_has_just_come_takes_no_key(machine, page):
    add(machine, grant=False)
    go(page, "Inbox")
    stop_the_clock(page)
    with bridged_call(machine, "wipe"):
        posts = posts_of(page)
        expect(page.get_by_role("article")).to_have_count(1)
        for key in "ja":
            page.keyboard.press(key)
        assert posts() == []


@pytest.mark.slow
@pytest.mark.parametrize("second", ["of a slow double click", "at once"])
def test_a_second_click_does_not_revoke_the_row_that_has_moved_up(machine, page, second):
    for agent in ("a", "b"):
        machine.orkas("grants", "add", "--agent", agent, "--folder", machine.workspace)
    go(page, "Grants")
    buttons, posts = page.get_by_role("button", name="Revoke"), posts_of(page)
    place = middle_of(buttons.first)
    if second == "at once":
        stop_the_clock(page)
    page.mouse.click(*place)
    expect(buttons).to_have_count(1)
    if second != "at once":
        assert middle_of(buttons) == pytest.approx(place, abs=3)
    page.mouse.down(click_count=(count := 1 if second == "at once" else 2))
    page.mouse.up(click_count=count)
    assert posts() == ["api/grants/revoke"]


@pytest.mark.slow
def test_a_double_click_does_not_undo_its_own_switch(machine, page):
    go(page, "Memory")
    posts = posts_of(page)
    press(page, "Turn on")
    expect(page.get_by_role("button", name="Turn off")).to_be_enabled()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert posts() == ["api/memory/switch"]


@pytest.mark.slow
def test_a_conversation_that_grows_does_not_move_its_request(machine, page, provider):
    provider.add_to(machine, "openai")
    make(machine, "tutor")
    by_role(provider, commander=[call("bash", command="rm -f x")], tutor=["Hello."])
    go(page, "Conversations")
    page.get_by_label("Message").fill("Tidy up")
    page.keyboard.press("Enter")
    expect(deny := page.get_by_role("button", name="Deny")).to_be_enabled()
    place = deny.bounding_box()
    page.get_by_label("Message").fill("@tutor Greet me")
    page.keyboard.press("Enter")
    shows(page, "Hello.")
    assert deny.bounding_box() == place
