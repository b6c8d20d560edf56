import anyio
import pytest

from orkas_host.agent.conversations import Order
from orkas_host.base.errors import OrkasError
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import Began, Finished, Replied, Returned, Told
from orkas_host.engine.model import ProviderError
from orkas_host.groupchat.mentions import parse_mentions, strip_handback
from orkas_host.operations import member_changes
from support.group import dispatch, hand_off, make, work
from support.repos import skill
from support.scripted import scripted_agent, use

pytestmark = pytest.mark.anyio

NAMES = ["commander", "coder", "coder-2", "coder#3", "Tester", "审稿"]


@pytest.fixture(autouse=True)
def members(machine):
    make(machine, "tutor", "coder")


def speakers(agent):
    return [each.actor for each in agent.events(Began)]


@pytest.mark.cheap
@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("@coder fix it", ["coder"]),
        ("  @CODER, @tester: go", ["coder", "Tester"]),
        ("@coder and @tester go", ["coder", "Tester"]),
        ("@coder ask @tester about it", ["coder"]),
        ("Please, @coder, and then @tester.", ["coder", "Tester"]),
        ("Over to you (@coder)", ["coder"]),
        ("**@coder** go", ["coder"]),
        ("@coder-2 go", ["coder-2"]),
        ("@coder#3 go", ["coder#3"]),
        ("\N{FULLWIDTH COMMERCIAL AT}coder请修复", ["coder"]),
        ("请@审稿看一下", ["审稿"]),
        ("@coder\r\ngo", ["coder"]),
        ("@coder", ["coder"]),
        ("Mail me@coder or x@coder.dev", []),
        ("Install @coder/sdk, see https://x.org/@coder", []),
        ("What does `@coder` do?", []),
        ('He wrote "ask @coder" there', []),
        ("See:\n```python\n@coder\ndef f(): ...\n```", []),
        ("See:\n\n    @coder\n    def f(): ...", []),
        ("> @coder said so\n\nIs it true?", []),
        ("A plain \\@coder", []),
        ("@dataclass fails here", []),
        ("@types/node is missing", []),
    ],
)
def test_who_is_mentioned(text, meant):
    assert parse_mentions(text, NAMES)[0] == meant


@pytest.mark.cheap
@pytest.mark.parametrize(
    ("reply", "left"),
    [
        ("Done. <handback />", "Done."),
        ("Done.\n<handback/>\n", "Done."),
        ("Done.\r\n\r\n<HandBack />\r\n", "Done."),
        ("<handback />", ""),
        ("- one\n- two <handback />", "- one\n- two"),
        ("```\ncode\n```\n<handback />", "```\ncode\n```"),
        ("<details>x</details>\n<handback />", "<details>x</details>"),
        ("<handback /> is what I would write.", None),
        ("I would write `<handback />`", None),
        ('I would write "<handback />"', None),
        ("Like this:\n```\n<handback />\n```", None),
        ("Like this:\n```xml\n<handback />", None),
        ("Like this:\n\n    <handback />", None),
        ("> Done. <handback />", None),
        ("- > <handback />", None),
        ("Escaped: \\<handback />", None),
        ("<!-- \n<handback />", None),
        ("<pre>\n<handback />", None),
    ],
)
def test_which_marker_is_real(reply, left):
    assert strip_handback(reply) == (reply if left is None else left)


async def test_the_holder_answers_the_user_until_it_hands_back_and_the_commander_has_seen_all(agent):
    agent.scripts(
        "tutor", "LESSON-1", "LESSON-2", Replied("BYE", (use("hand_back", summary="LEARNED"),)), "LAST"
    )
    ending = await agent.turn(hand_off("tutor", then="WRITE A QUIZ"), text="TEACH ME")
    assert (ending, agent.room.floor) == (Finished("done", "LESSON-1", actor="tutor"), "tutor")
    assert "TEACH ME" in agent.model.heard_by("tutor")
    assert (await agent.turn(text="MORE")).text == "LESSON-2"
    assert await agent.turn("The quiz.", text="ENOUGH") == Finished("done", "The quiz.")
    assert (speakers(agent), agent.room.floor) == (["", "tutor", "tutor", "tutor", ""], "")
    heard = "\n".join(agent.last_input.texts)
    words = [
        "LESSON-1",
        "MORE",
        "LESSON-2",
        "ENOUGH",
        "BYE",
        "asked: TEACH ME",
        "to: WRITE A QUIZ",
        "LEARNED",
        "LAST",
    ]
    assert sorted(words, key=heard.index) == words


async def test_a_real_marker_hands_back_and_a_quoted_one_does_not(agent):
    agent.scripts("tutor", "I end with `<handback />`", "Bye. <handback />")
    await agent.turn(hand_off("tutor"))
    assert agent.room.floor == "tutor"
    assert (await agent.turn("Back.")).text == "Back."
    assert (agent.room.floor, agent.events(Finished)[-2].text) == ("", "Bye.")


async def test_only_the_holder_can_hand_back(agent):
    await agent.turn(hand_off("tutor"))
    agent.scripts("coder", use("hand_back", summary="Mine"), "Yes. <handback />")
    assert (await agent.turn(text="@coder are you there?")).text == "Yes."
    assert "not have the floor" in agent.events(Returned)[-1].text
    await agent.turn(text="And now?")
    assert speakers(agent) == ["", "tutor", "coder", "tutor"]
    assert "are you there" not in agent.model.heard_by("tutor")


async def test_addressing_the_commander_takes_the_floor_back_with_the_unfinished_tasks(agent):
    agent.scripts("coder", "Fine.", ProviderError("refused", "no"))
    agent.scripts("worker#1", lambda *_: anyio.sleep_forever())
    calls = [dispatch("coder", "FINISHED"), dispatch("coder", "BROKEN"), work("SLOW", background=True)]
    await agent.until_ended("tutor", await agent.send("Go", *calls, hand_off("tutor", task="TEACH")))
    await agent.until_ended("", await agent.send("@commander enough"))
    reminder = next(each for each in agent.last_input.texts if "floor is yours" in each)
    assert reminder.split("\n")[-4:-1] == [
        "- coder, failed. Its task: BROKEN",
        "- worker#1, at work. Its task: SLOW",
        "- tutor had the floor, and the user has taken it away. Its task was: TEACH",
    ]
    assert (agent.room.floor, [each.task for each in agent.room.open_tasks.entries]) == ("", ["SLOW"])


async def test_the_floor_survives_a_restart(machine):
    async with scripted_agent(machine) as first:
        await first.turn(hand_off("tutor", task="TEACH"))
    async with scripted_agent(machine) as again:
        again.id = first.id
        assert (await again.turn(text="Next")).actor == "tutor"
        assert "TEACH" in again.model.heard_by("tutor")


async def test_a_member_that_cannot_take_the_floor_gives_it_back_and_a_later_failure_keeps_it(agent):
    agent.scripts(
        "tutor", ProviderError("refused", "FIRST"), "Hello", ProviderError("refused", "SECOND"), "Again"
    )
    assert (await agent.turn(hand_off("tutor"), "It is broken.")).text == "It is broken."
    assert ("FIRST" in agent.model.heard_by(""), agent.room.floor) == (True, "")
    await agent.turn(hand_off("tutor"))
    assert ((await agent.turn()).status, agent.room.floor) == ("failed", "tutor")
    assert (await agent.turn(text="")).text == "Again"


async def test_a_removed_holder_has_lost_the_floor(agent, machine):
    await agent.turn(hand_off("tutor"))
    member_changes.remove(machine.folders, "tutor")
    assert ((await agent.turn()).actor, agent.room.floor) == ("", "")


async def test_one_hand_off_at_a_time_and_passing_the_floor_to_and_fro_comes_to_an_end(agent):
    agent.options = {"rows": {"repeats": {"turns": 3}}}
    agent.scripts("tutor", *["Not mine. <handback />"] * 9)
    steps = [hand_off("tutor", task=str(number)) for number in range(9)]
    ending = await agent.turn([steps[0], hand_off("coder")], *steps[1:])
    assert (ending.status, "3 turns in a row" in ending.text) == ("failed", True)
    assert ("coder" in agent.room.actors, speakers(agent).count("tutor")) == (False, 4)


async def test_one_message_reaches_all_that_it_mentions_and_a_failure_is_not_hidden(agent, machine):
    agent.scripts("tutor", ProviderError("refused", "no"))
    order = Order("@tutor @coder hello", None, machine.workspace, environment=machine.env)
    agent.id, ending = await agent.host.conversations.ask(order)
    assert (ending.status, ending.actor, sorted(speakers(agent))) == ("failed", "tutor", ["coder", "tutor"])
    assert agent.events(Told)[0] == Told("@tutor @coder hello", also=("coder",), actor="tutor")


async def test_a_conversation_is_listed_as_failed_even_if_another_addressee_ends_well_later(agent, machine):
    async def after_the_tutor(*_):
        await agent.until_ended("tutor", 0)
        return "Here."

    agent.scripts("tutor", ProviderError("refused", "no"))
    agent.scripts("coder", after_the_tutor)
    for text, status in {"@tutor @coder hello": "failed", "@coder only you": "done"}.items():
        assert (await agent.turn(text=text)).status == "done"
        assert ConversationStore(machine.folders).summary(agent.id).status == status


async def test_a_mistyped_mention_sends_nothing(agent):
    with pytest.raises(OrkasError, match="Did you mean @tutor"):
        await agent.send("@tutro hello")
    assert not agent.machine.folders.conversations.exists()


async def test_a_slash_after_a_mention_loads_the_skill_for_that_member_alone(agent, machine):
    machine.add_custom({"ship/SKILL.md": skill("ship") + "THE STEPS"})
    await agent.turn(text="@coder /ship it")
    await agent.turn()
    assert ["THE STEPS" in agent.model.heard_by(actor) for actor in ("coder", "")] == [True, False]


async def test_a_conversation_with_one_member_has_no_commander(agent):
    agent.options = {"agent": "TUTOR"}
    assert (await agent.turn("Bye <handback />", text="@coder hello")).actor == ""
    briefing = agent.model.briefing_of("")
    assert (agent.room.opened.agent, "You are the tutor." in briefing.system) == ("tutor", True)
    assert not {"dispatch_to", "run_worker", "hand_off_to", "hand_back"} & {
        each.name for each in briefing.tools
    }
    agent.id, agent.options = None, {"agent": "tutro"}
    with pytest.raises(OrkasError, match="Did you mean tutor"):
        await agent.send("Hello")


async def test_the_next_holder_gets_the_users_last_message(agent):
    agent.scripts("tutor", "Bonjour.", "Not mine. <handback />")
    await agent.turn(hand_off("tutor"), text="FRENCH")
    await agent.turn(hand_off("coder"), text="THE BUILD")
    assert ["FRENCH" in (heard := agent.model.heard_by("coder")), "THE BUILD" in heard] == [False, True]


async def test_a_failure_after_handing_back_is_not_the_turns(agent):
    agent.scripts("tutor", use("hand_back", summary="Done"), ProviderError("refused", "no"))
    await agent.turn(hand_off("tutor"), "Final.")
    assert agent.room.outcome == Finished("done", "Final.")


async def test_a_member_at_a_task_cannot_be_given_the_floor(agent):
    await agent.turn([dispatch("coder"), hand_off("coder")])
    assert ("still at a task" in agent.last_input.results[1].text, agent.room.floor) == (True, "")


async def test_a_stop_ends_with_an_actor_whom_the_user_sees(agent):
    await agent.turn(dispatch("tutor"))
    for actor in ("tutor", "worker#1"):
        agent.scripts(actor, lambda *_: anyio.sleep_forever())
    await agent.until_ended("", await agent.send("Go", work(background=True), hand_off("tutor")))
    await agent.host.conversations.stop(agent.id)
    assert agent.events()[-1] == Finished("aborted", actor="tutor")


async def test_a_removed_members_own_conversation_does_not_go_on_without_its_lists(agent, machine):
    agent.options = {"agent": "tutor"}
    await agent.turn()
    member_changes.remove(machine.folders, "tutor")
    with pytest.raises(OrkasError, match="no member 'tutor'"):
        await agent.send("Go on")
