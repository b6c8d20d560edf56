"""The order of the pipeline's stages, with tools of the test's own."""

from dataclasses import replace

import pytest

from orkas_host.engine.pipeline import Pipeline, Stages
from orkas_host.engine.tools import ApprovalQuestion, Decision, Permission, Plan, Signature, Tool, ToolResult

pytestmark = pytest.mark.anyio

QUESTION = ApprovalQuestion((Permission("call", "May it?"),))


class Trace(list):
    def pipeline(self, ruling=QUESTION, prepares=False, **changes):
        async def execute(_report_progress):
            return self.step("execute", ToolResult("result"))

        async def prepare():
            self.append("prepare")

        async def plan():
            return Plan(execute, prepare=prepare if prepares and "prepare" not in self else None)

        async def approve(*_):
            return self.step("approval", Decision(True, "user"))

        async def shout(result):
            return self.step("post-process", replace(result, text=result.text.upper()))

        stages = Stages(
            policy=lambda _: self.step("policy", ruling),
            approver=approve,
            guards=[lambda _: self.step("guard", None)],
            post_process=shout,
            record=lambda _call, _decision, outcome: self.append(outcome),
            describe_error=str,
        )
        return Pipeline(
            [Tool(Signature("act", "", {}, (), read_only=False), plan)], replace(stages, **changes)
        )

    def step(self, name, result):
        self.append(name)
        return result


async def test_a_call_takes_each_stage_in_order():
    trace = Trace()
    assert await trace.pipeline().call("act", {}) == ToolResult("RESULT")
    assert trace == ["policy", "approval", "policy", "guard", "started", "execute", "post-process", "done"]


async def test_a_plan_is_prepared_before_the_user_is_asked():
    trace = Trace()
    await trace.pipeline(prepares=True).call("act", {})
    assert trace[:5] == ["policy", "guard", "prepare", "policy", "approval"]


@pytest.mark.parametrize("changes", [{"ruling": Decision(False, "rule", "no")}, {"guards": [lambda _: "no"]}])
async def test_a_call_that_is_refused_is_not_prepared(changes):
    trace = Trace()
    await trace.pipeline(prepares=True, **changes).call("act", {})
    assert trace == ["policy", "post-process", "refused"]


def failing(*_):
    raise OSError("broken")


@pytest.mark.parametrize(
    ("arguments", "changes", "message"),
    [
        ({"extra": 1}, {}, "BAD ARGUMENTS"),
        ({}, {"ruling": Decision(False, "rule", "no")}, "NO"),
        ({}, {"approver": None}, "NOBODY CAN BE ASKED"),
        ({}, {"guards": [lambda _: None, lambda _: "stop", lambda _: None]}, "STOP"),
        *(({}, {stage: failing}, "BROKEN") for stage in ("policy", "approver", "record")),
        ({}, {"guards": [failing]}, "BROKEN"),
    ],
)
async def test_any_stage_that_refuses_fails_or_is_missing_stops_the_call(arguments, changes, message):
    trace = Trace()
    result = await trace.pipeline(**changes).call("act", arguments)
    assert (result.is_error, message in result.text, "execute" in trace) == (True, True, False)


async def test_a_result_is_given_even_if_its_end_cannot_be_recorded():
    pipeline = Trace().pipeline(record=lambda _call, _decision, outcome: outcome == "started" or failing())
    assert await pipeline.call("act", {}) == ToolResult("RESULT")
