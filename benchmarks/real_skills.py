"""Drive real skills through the bridge in an empty home, answering questions and doing nothing else.

The skills are chosen by rule, whether or not they are likely to work:

- anthropics/skills, obra/superpowers, openai/skills and trailofbits/skills: every skill that ships
  code for the agent to run.
- KaiserWhoLearns/skillsbench and alirezarezvani/claude-skills: every skill whose scripts import a
  third-party package, and two more for the way that they spell their paths.
- K-Dense-AI/claude-scientific-skills: every second such skill, in the order of their folders' names.

Left out beforehand are the large repos' copies of other repos' skills, and skills whose job or input
needs an online service, a GPU or a download of more than about 300 MB. A skill that no longer works with
the newest versions of its dependencies stays in, and counts.

Each file in skill-cases/ holds one repo's cases. `Case` and `Call` describe their fields.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import anyio
from mcp import Client, MCPError, StdioServerParameters

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.safety.permissions.approval_request import ApprovalRequest
from orkas_host.safety.permissions.approvals import Answer, Approvals
from run import COMMANDS, environment

CASES = Path(__file__).with_name("skill-cases")
TARGET = 0.9
CASE_SECONDS = 1200
SHOWN_CHARACTERS = 1200
INDEX_VARIABLES = re.compile(
    r"(PIP|UV|NPM_CONFIG|COREPACK)_.*|.*_CA_(BUNDLE|CERTS)|(HTTPS?|NO)_PROXY", re.IGNORECASE
)
ADVICE = re.compile(r"call run_shell with this skill and: (.+)")
INDEX_FILES = (".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".npmrc")


@dataclass(frozen=True)
class Call:
    """A call is `run_shell` if it has a command, and otherwise `run_skill`."""

    command: str = ""
    script: str = ""
    args: list[str] = field(default_factory=list)
    network: bool = False
    may_fail: bool = False
    """The script reports what it found by its exit status."""

    def request(self, skill: str) -> tuple[str, dict[str, object]]:
        shared = {"skill": skill, "network": True} if self.network else {"skill": skill}
        if self.command:
            return "run_shell", {"command": self.command, **shared}
        return "run_skill", {"script": self.script, "args": self.args, **shared}


@dataclass(frozen=True)
class Case:
    skill: str
    calls: list[Call]
    files: dict[str, str] = field(default_factory=dict)
    """These inputs are written to the workspace."""
    setup: str = ""
    """This Python code makes further inputs there."""
    output: list[str] = field(default_factory=list)
    """The last call's result must match all of these patterns."""
    check: str = ""
    """This Python code must then succeed in the workspace."""
    programs: list[str] = field(default_factory=list)
    """A failure's report says which of these the machine lacks."""
    upstream_fault: str = ""
    """This says why the case also fails by hand. It counts all the same."""

    def __post_init__(self) -> None:
        if not (self.output or self.check):
            raise ValueError(f"The case for {self.skill} has neither `output` nor `check`.")

    @property
    def name(self) -> str:
        return self.skill.rpartition(":")[2]


@dataclass(frozen=True)
class Repo:
    name: str
    commit: str
    cases: list[Case]

    @property
    def package(self) -> str:
        return self.name.replace("+", "-").lower()


@dataclass(frozen=True)
class Outcome:
    case: Case
    seconds: float
    questions: int
    failure: str | None
    advice: tuple[str, ...] = ()
    """The failures named these install lines, each after the one before it had been followed."""
    failure_after_advice: str | None = None


class Home:
    """An empty home, which has only this machine's package index settings and toolchains."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.approvals = Approvals(Folders.under(path / "orkas"))
        self.environment = {
            **environment(path),
            **{name: value for name, value in os.environ.items() if INDEX_VARIABLES.fullmatch(name)},
            "ORKAS_HOME": str(path / "orkas"),
            "PYENV_ROOT": os.environ.get("PYENV_ROOT", str(Path.home() / ".pyenv")),
            "PATH": self._link_commands(),
        }
        for name in INDEX_FILES:
            if (Path.home() / name).is_file():
                (path / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(Path.home() / name, path / name)

    def _link_commands(self) -> str:
        """Return a PATH without the project's virtualenv, whose libraries would stand in for a skill's."""
        (folder := self.path / "bin").mkdir()
        for command in COMMANDS.glob("orkas*"):
            (folder / command.name).symlink_to(command)
        others = [entry for entry in os.get_exec_path() if Path(entry) != COMMANDS]
        return os.pathsep.join([str(folder), *others])

    def run(self, *argv: str, folder: Path | None = None) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            argv,
            env=self.environment,
            cwd=folder or self.path,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )


class User:
    """The user allows every request, for as long as it can be allowed."""

    def __init__(self, approvals: Approvals) -> None:
        self.approvals = approvals
        self.questions = 0

    async def watch(self) -> None:
        while True:
            for request in self.approvals.pending():
                with suppress(OrkasError):  # It was withdrawn, or the previous answer covered it.
                    self.approvals.answer(request.id, longest_answer(request))
                    self.questions += 1
            await anyio.sleep(0.1)


def longest_answer(request: ApprovalRequest) -> Answer:
    if request.can_outlast_run:
        return "always"
    return "run" if request.can_be_remembered else "once"


def load(file: Path, skills: list[str]) -> Repo:
    fields = tomllib.loads(file.read_text())
    cases = [Case(**case | {"calls": [Call(**call) for call in case["calls"]]}) for case in fields["cases"]]
    return Repo(file.stem, fields["commit"], [case for case in cases if not skills or case.name in skills])


@contextmanager
def empty_home(keep: bool) -> Iterator[Home]:
    home = Home(Path(tempfile.mkdtemp(prefix="skills-")).resolve())
    try:
        yield home
    finally:
        home.run("orkas", "service", "stop")
        if keep:
            print(f"The home is kept in {home.path}, with ORKAS_HOME={home.environment['ORKAS_HOME']}")
        else:
            home.run("chmod", "-R", "u+w", ".")
            shutil.rmtree(home.path)


def install(home: Home, repo: Repo, clone: Path) -> None:
    """A failed install is shown, and its cases are still tried."""
    if home.run("git", "rev-parse", "HEAD", folder=clone).stdout.strip() != repo.commit:
        print(f"{repo.name} is not at {repo.commit[:12]}, for which its cases were written")
    start = time.perf_counter()
    result = home.run("orkas", "pkg", "install", str(clone), "--name", repo.package, "--yes")
    print(f"Install {repo.name}: {time.perf_counter() - start:.1f} s, exit status {result.returncode}")
    if result.returncode:
        print(end_of(result.stdout))


def prepare(home: Home, case: Case, workspace: Path) -> None:
    workspace.mkdir(parents=True)
    for name, text in case.files.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
    if case.setup and (result := home.run(sys.executable, "-c", case.setup, folder=workspace)).returncode:
        sys.exit(f"The setup for {case.skill} failed:\n{result.stdout}")


def verify(home: Home, case: Case, workspace: Path, text: str) -> str | None:
    """Return what is wrong with the last result or the files, if anything is."""
    for pattern in case.output:
        if not re.search(pattern, text):
            return f"{text}\nThe result does not match {pattern}"
    if case.check and (result := home.run(sys.executable, "-c", case.check, folder=workspace)).returncode:
        return f"{text}\nThe check failed: {result.stdout.strip().splitlines()[-1]}"
    return None


async def call_skill(agent: Client, skill: str, calls: list[Call]) -> tuple[bool, str]:
    """Return whether all calls succeeded, and the last result."""
    requests = [("read_skill", {"skill": skill}), *(call.request(skill) for call in calls)]
    for request, may_fail in zip(requests, [False, *(call.may_fail for call in calls)], strict=True):
        try:
            result = await agent.call_tool(*request)
        except MCPError as error:
            return False, str(error)
        text = "\n".join(part.text for part in result.content if part.type == "text")
        if result.is_error and not may_fail:
            return False, text
    return True, text


async def attempt_with_advice(home: Home, repo: Repo, case: Case) -> Outcome:
    """Return the first try's outcome, with what came of following the advice in its failure."""
    first = last = await attempt(home, repo, case, case.name)
    advice: list[str] = []
    while (named := ADVICE.search(last.failure or "")) and named[1] not in advice:
        advice.append(named[1])
        advised = replace(case, calls=[Call(named[1]), *case.calls])
        last = await attempt(home, repo, advised, f"{case.name}-{len(advice)}")
    return replace(first, advice=tuple(advice), failure_after_advice=last.failure)


async def attempt(home: Home, repo: Repo, case: Case, folder: str) -> Outcome:
    workspace = home.path / "work" / repo.package / folder
    prepare(home, case, workspace)
    bridge = StdioServerParameters(
        command="orkas-bridge", args=["--agent", "bench"], env=home.environment, cwd=workspace
    )
    user = User(home.approvals)
    succeeded, text = False, f"There was no result within {CASE_SECONDS} s."
    async with Client(bridge) as agent, anyio.create_task_group() as tasks:
        tasks.start_soon(user.watch)
        start = time.perf_counter()
        with anyio.move_on_after(CASE_SECONDS):
            succeeded, text = await call_skill(agent, f"{repo.package}:{case.skill}", case.calls)
        seconds = time.perf_counter() - start
        tasks.cancel_scope.cancel()
    return Outcome(case, seconds, user.questions, verify(home, case, workspace, text) if succeeded else text)


def end_of(text: str) -> str:
    return "\n".join(f"    | {line}" for line in text.strip()[-SHOWN_CHARACTERS:].splitlines())


def report(repo: Repo, outcome: Outcome) -> None:
    case, verdict = outcome.case, "worked" if outcome.failure is None else "FAILED"
    print(f"{verdict}  {repo.name + ' ' + case.name:<62}{outcome.seconds:7.1f} s {outcome.questions:2} asked")
    if outcome.failure is None:
        return
    print(end_of(outcome.failure))
    if missing := [program for program in case.programs if not shutil.which(program)]:
        print(f"    This machine lacks {', '.join(missing)}.")
    if case.upstream_fault:
        print(f"    It also fails by hand: {case.upstream_fault}")
    if outcome.advice:
        verdict = f"still fails\n{end_of(last)}" if (last := outcome.failure_after_advice) else "works"
        print(f"    After `{'; '.join(outcome.advice)}`, which its result names, it {verdict}")


def report_totals(outcomes: list[Outcome]) -> bool:
    worked = sum(outcome.failure is None for outcome in outcomes)
    met = worked / len(outcomes) >= TARGET
    print(
        f"{worked} of {len(outcomes)} skills worked at the first try ({worked / len(outcomes):.0%}), "
        f"target {TARGET:.0%}{'' if met else ', MISSED'}; "
        f"{sum(outcome.questions for outcome in outcomes)} questions, "
        f"{sum(outcome.seconds for outcome in outcomes):.0f} s"
    )
    if faulty := sum(bool(outcome.failure and outcome.case.upstream_fault) for outcome in outcomes):
        print(f"{faulty} of the failures also happen by hand, with the newest versions of the dependencies")
    return met


async def measure(home: Home, repos: list[Repo], clones: Path) -> bool:
    for repo in repos:
        install(home, repo, clones / repo.name)
    outcomes = []
    for repo in repos:
        for case in repo.cases:
            outcomes.append(await attempt_with_advice(home, repo, case))
            report(repo, outcomes[-1])
    return report_totals(outcomes)


def choose(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> list[Repo]:
    repos = [load(CASES / f"{name}.toml", arguments.skill) for name in arguments.repo or repo_names()]
    if unknown := set(arguments.skill) - {case.name for repo in repos for case in repo.cases}:
        parser.error(f"there is no case for {', '.join(sorted(unknown))}")
    repos = [repo for repo in repos if repo.cases]
    if absent := [repo.name for repo in repos if not (arguments.clones / repo.name).is_dir()]:
        parser.error(f"{arguments.clones} has no {', '.join(absent)}; use `make bench-skills REPOS=FOLDER`")
    return repos


def repo_names() -> list[str]:
    return sorted((file.stem for file in CASES.glob("*.toml")), key=str.lower)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clones", type=Path, help="a folder with the repos' clones, each named owner+name")
    parser.add_argument(
        "--repo", action="append", choices=repo_names(), metavar="OWNER+NAME", help="run only these repos"
    )
    parser.add_argument("--skill", action="append", default=[], help="run only these skills")
    parser.add_argument("--keep", action="store_true", help="keep the home and its workspaces")
    arguments = parser.parse_args()
    repos = choose(parser, arguments)
    sys.stdout.reconfigure(line_buffering=True)
    with empty_home(arguments.keep) as home:
        met = anyio.run(measure, home, repos, arguments.clones.resolve())
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
