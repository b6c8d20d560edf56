"""Detect the signals that make a turn worth learning from, and weigh them."""

import re
from collections.abc import Iterable, Sequence

from orkas_host.engine.events import UNKNOWN
from orkas_host.evolution.episodes import Episode, Step
from orkas_host.search.tokenizer import terms_of

WEIGHTS = {
    "correction": 1.0,
    "recovery": 0.7,
    "complexity": 0.5,
    "weakness hit": 0.4,
    "weakness overcome": 0.4,
    "failed skill": 0.3,
}
THRESHOLD = 0.7
MANY_CALLS = 8
OPENING_CHARACTERS = 400
"""A correction is looked for in this many characters of a message. What follows is often pasted."""

_CORRECTION = re.compile(
    r"""^(?:no|nope|wrong|stop|wait|actually|not\ quite|not\ like\ that)\b(?!\ (?:problem|worries|thanks|thank|need|rush|more|the\b))
    |^(?:please\ )?(?:don't|do\ not|never|always)\b(?!\ (?:worry|mind|bother))
    |\b(?:that|this|it)(?:'s|\ is|\ was)\ (?:still\ |all\ )?(?:wrong|incorrect|not\ (?:right|correct|what|how))
    |\byou(?:'re|\ are|\ were)\ (?:wrong|mistaken|supposed)|\byou\ (?:forgot|missed|broke|ignored|misunderstood|didn't|did\ not|got\ it\ wrong)
    |\byou\ (?:should|must)(?:n't|\ not|\ never|\ always|\ have)\b|\bi\ (?:said|told\ you|asked\ (?:for|you)|meant|didn't\ (?:ask|say|mean))\b
    |\b(?:next\ time|from\ now\ on|in\ (?:the\ )?future|wrong\ (?:file|format|one|way|command))\b|\binstead\b|\bcorrection:
    |\b(?:still|that|it)\ (?:doesn't|does\ not|didn't|did\ not)\ work|,\ not\ \w
    |(?:^|\b(?:that|this|it)(?:'s|\ is|\ was)\ )(?:(?:way|far|much|still|a\ bit)\ )?too\ (?!bad\b)\w+(?:\ \w+)?(?:[.,!;:]|$)
    |\bmake\ (?:it|that|this)\ (?:much\ |a\ bit\ )?(?:shorter|longer|simpler|clearer|less\ \w|more\ (?:concise|formal|casual|detailed|specific))
    |^(?:shorter|simpler|be\ (?:more\ )?(?:brief|concise))\b
    |太(?:长|長|短|啰嗦|囉嗦|冗长|复杂|複雜|正式|随意|笼统|生硬)|(?:简短|簡短|简洁|簡潔|精简|短)一?(?:点|點|些)
    |(?<![对對])不[对對]|(?<!是不是)错了|錯了|搞错|弄错|(?<!是)不是[这這][样樣]|我说的是|我說的是|我的意思是|我说过|(?<!是不是)(?<!应不)应该[是用]|應該|(?<![应该])不应该|而不是|你忘了|你漏了|重做|以后|以後|下次|^不要|^别(?!的)|^不是""",
    re.VERBOSE,
)
_TRANSIENT_ERROR = re.compile(
    r"(?i)timed? ?out|rate.?limit|too many requests|temporar|connection (reset|refused)|\b(429|502|503|504)\b"
)
_SKILL_TOOLS = ("read_skill", "run_skill")


def signals_in(episode: Episode, after: Episode | None, weaknesses: Sequence[str]) -> list[str]:
    steps = [*episode.steps.values()]
    is_corrected = _corrects(episode)
    errors = [at for at, step in enumerate(steps) if _is_real_error(step)]
    is_done = episode.finished.status == "done"
    went_well = is_done and not (is_corrected or errors or (after and _corrects(after)))
    judged = episode.before if is_corrected and episode.before else episode
    is_weak_spot = any(_is_about(weakness, f"{judged.request} {episode.request}") for weakness in weaknesses)
    used = [step.call.tool for step in judged.steps.values()]
    holds = {
        "correction": is_corrected,
        "recovery": is_done and any(_has_worked(steps[at].call.tool, steps[at:]) for at in errors),
        "complexity": len(steps) >= MANY_CALLS,
        "weakness hit": is_weak_spot and bool(is_corrected or errors),
        "weakness overcome": is_weak_spot and went_well,
        "failed skill": any(steps[at].call.tool == "run_skill" for at in errors)
        or (is_corrected and any(tool in _SKILL_TOOLS for tool in used)),
    }
    return [name for name in WEIGHTS if holds[name]]


def weight_of(signals: Iterable[str]) -> float:
    return round(sum(WEIGHTS[signal] for signal in signals), 2)


def is_correction(message: str) -> bool:
    opening = message[:OPENING_CHARACTERS].partition("```")[0].partition("\n\n")[0]
    return bool(_CORRECTION.search(opening.casefold().replace("\u2019", "'").strip()))


def _corrects(episode: Episode) -> bool:
    return any(follows and is_correction(text) for text, follows in episode.messages)


def _is_real_error(step: Step) -> bool:
    """Return whether a call failed, other than by a refusal, a transient error or an empty search."""
    if not (step.has_run and step.result and step.result.is_error):
        return False
    text = step.result.text
    return text not in (UNKNOWN, "Exit status 1.") and not _TRANSIENT_ERROR.search(text[-2000:])


def _has_worked(tool: str, later: Sequence[Step]) -> bool:
    return any(step.call.tool == tool and step.result and not step.result.is_error for step in later)


def _is_about(weakness: str, request: str) -> bool:
    """Return whether the request has most words of the weakness's topic, which stands before a colon."""
    topic = {term.rstrip('s"') for term in terms_of(re.split("[:\N{FULLWIDTH COLON}]", weakness)[0])}
    asked = {term.rstrip('s"') for term in terms_of(request[:10_000])}
    return 2 * len(topic & asked) > len(topic)
