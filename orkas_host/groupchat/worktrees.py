"""A git worktree for one actor. Git runs confined, as the commander's shell would, and without hooks."""

import filecmp
import os
import shutil
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.settings import SCRIPT_SECONDS
from orkas_host.base.text import escape_controls, shorten
from orkas_host.engine.tools import Permission
from orkas_host.groupchat.actors import Actor
from orkas_host.safety.guard import agent_files
from orkas_host.safety.guard.repos import git_folders
from orkas_host.safety.process.spawn import Command
from orkas_host.safety.sandbox.backends.choice import choose_backend
from orkas_host.safety.sandbox.paths import open_without_links
from orkas_host.safety.sandbox.spec import UNCONFINED
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.execution.capture import ConfinedChild
from orkas_host.tools.execution.outputs import SavedOutputs
from orkas_host.tools.skills import permissions

FOLDER = ".orkas/worktrees"

# Each gets the folder, the branch, the actor and a commit's subject.
_START = 'set -e; git() { command git -c core.hooksPath=/dev/null "$@"; }\n'
_ADD = f"""
[ ! -e "$1/.git" ] || exit 0
git rev-parse --quiet --verify HEAD >/dev/null || {{ echo "the repo has no commit" >&2; exit 1; }}
mkdir -p {FOLDER}; echo '*' >{FOLDER}/.gitignore
if git rev-parse --quiet --verify "refs/heads/$2" >/dev/null
then git worktree add --quiet "$1" "$2"
else git worktree add --quiet --detach "$1"; git --no-optional-locks status --porcelain
fi
"""
# The branch is made only for a commit, so that none need ever be deleted.
_COMMIT = """
on=$(git -C "$1" symbolic-ref --quiet --short HEAD || true)
[ -f "$1/.git" ] && [ "${on:-$2}" = "$2" ] || { echo "it has left its branch" >&2; exit 1; }
git -C "$1" add --all
if ! git -C "$1" diff --cached --quiet; then
  git config user.email >/dev/null || export EMAIL=agent@orkas.invalid
  git config user.name >/dev/null || export GIT_AUTHOR_NAME="$3" GIT_COMMITTER_NAME="$3"
  git -C "$1" commit --quiet --no-gpg-sign --message "$4"
fi
git merge-base --is-ancestor "$(git -C "$1" rev-parse HEAD)" HEAD && exit 0
[ -n "$on" ] || git -C "$1" checkout --quiet -b "$2"
git diff --shortstat "HEAD...$2"
"""
_LEFT_OUT = """
git -C "$1" status --porcelain --ignored --untracked-files=normal |
  grep -Ev '[ /](__pycache__|\\.(mypy|pytest|ruff)_cache)/$' || true
find "$1" -mindepth 2 -name .git
"""


async def worktree_permissions(sandbox: AgentSandbox, *, is_remote: bool) -> tuple[Permission, ...]:
    if is_remote or not os.path.isdir(sandbox.run.workspace / ".git"):
        message = (
            "A worktree needs a workspace on this machine that is the top of a git repo's main checkout."
        )
        raise OrkasError("no_repo", message)
    is_unconfined = (await run_sync(choose_backend, sandbox.folders)).backend is UNCONFINED
    return (permissions.TO_RUN_UNCONFINED,) if is_unconfined else ()


def describe_unsaved(name: str) -> str:
    return f"What it has changed is in the worktree {FOLDER}/{name}, and may be uncommitted."


@dataclass(frozen=True)
class Worktree:
    name: str
    actor: Actor
    sandbox: AgentSandbox
    git_lock: anyio.Lock
    """This is held around git, which fails if it meets another's half-made worktree."""

    @property
    def path(self) -> Path:
        return self.sandbox.run.workspace / FOLDER / self.name

    @property
    def branch(self) -> str:
        return f"orkas/{self.name}"

    async def create(self) -> list[str]:
        """Create the worktree unless it exists, and return remarks for the commander."""
        self._check_has_no_link()
        if not self.path.exists():  # If the user has only deleted its folder, git still has it on record.
            self._check_is_not_moved()
            async with self.git_lock:
                await run_sync(self._remove)
        is_behind = bool(await self._run(_ADD))
        self._check_has_no_link()
        remark = "Its worktree is from the last commit, without the workspace's uncommitted changes."
        return [remark] if is_behind else []

    def check_for_unconfined_use(self) -> None:
        """Refuse the worktree if a commit has brought in files that an external agent would run."""
        workspace, own = self.sandbox.run.workspace, git_folders(str(self.path))
        planted = _agents_files_unlike(str(self.path), str(workspace))
        if own != [f"{workspace}/.git/worktrees/{self.name}", f"{workspace}/.git"]:
            planted.append(".git")
        if planted:
            raise OrkasError(
                "refused",
                f"The worktree's {', '.join(planted)} is not as in the workspace, and an external agent "
                "would run it unconfined. Dispatch without a worktree.",
            )

    async def save(self) -> str:
        """Commit the changes, remove the worktree unless that would lose files, and return a report."""
        try:
            changes = (await self._run(_COMMIT)).strip()
            if not (is_kept := bool(await self._run(_LEFT_OUT))):
                async with self.git_lock:
                    await run_sync(self._remove)
        except (OrkasError, OSError) as error:
            return f"{describe_error(error)} {describe_unsaved(self.name)}"
        done = f"Its work is a commit ({changes}). To take it: git merge {self.branch}"
        kept = f"Its worktree {FOLDER}/{self.name} stays, since it has ignored files or a repo of its own. "
        return (kept if is_kept else "") + (done if changes else "It has changed nothing that git tracks.")

    def _remove(self) -> None:
        """Delete the worktree. Confined git cannot, since the files that tie it to its repo are guarded."""
        for folder in (self.path.parent, self.sandbox.run.workspace / ".git/worktrees"):
            with suppress(FileNotFoundError), ExitStack() as stack:
                parent = open_without_links(str(folder), os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, parent)
                shutil.rmtree(self.name, dir_fd=parent)

    def _check_is_not_moved(self) -> None:
        record = self.sandbox.run.workspace / ".git/worktrees" / self.name
        if not (record / "gitdir").is_file():
            return
        with (record / "gitdir").open("rb") as file:
            git_file = record / os.fsdecode(file.readline(4096).rstrip(b"\n"))
        if git_file.is_file():
            message = f"The user has moved its worktree to {git_file.parent}. Start a new worker."
            raise OrkasError("worktree_moved", message)

    def _check_has_no_link(self) -> None:
        """Refuse a path with a link on it, which the commander could have pointed at any folder."""
        if self.path.resolve() != self.path:
            raise OrkasError("bad_workspace", f"{self.path} leads through a link, so it is not used.")

    async def _run(self, script: str) -> str:
        sandbox, run = self.sandbox, self.sandbox.run
        task = " ".join(self.actor.tasks[-1].message.text.split()) if self.actor.tasks else "More work"
        subject = escape_controls(shorten(f"{self.actor.id}: {task}", 72))
        argv = ["sh", "-c", _START + script, "sh", str(self.path), self.branch, self.actor.id, subject]
        async with self.git_lock:
            backend = (await run_sync(choose_backend, sandbox.folders)).backend
            spec = await run_sync(sandbox.build)
            spec = replace(spec, guard=spec.guard and replace(spec.guard, committable=[str(run.workspace)]))
            command = Command(argv, run.workspace, run.environment, umask=run.umask)
            seconds = SCRIPT_SECONDS.read(sandbox.folders)
            outputs = SavedOutputs(sandbox.folders, sandbox.outputs)
            child = await ConfinedChild.start(command, backend, spec, "", outputs)
            captured = await child.capture(seconds)
        if captured.stopped_because or captured.exit_status.status:
            cause = captured.stderr.preview().strip() or captured.summary
            raise OrkasError("worktree_failed", f"Git has failed on the worktree: {cause.rstrip('.')}.")
        return captured.stdout.preview()


def _agents_files_unlike(copy: str, original: str) -> list[str]:
    """Return the files in `copy` that an agent would run, and that differ from those in `original`."""
    present = (name for name in agent_files.ALL if os.path.lexists(f"{copy}/{name}"))
    return [name for name in present if not _is_part_of(f"{copy}/{name}", f"{original}/{name}", copy)]


def _is_part_of(path: str, original: str, top: str) -> bool:
    """Return whether `original` has all of `path`. A link must stay in `top`, where the guard covers it."""
    if not Path(real := os.path.realpath(path)).is_relative_to(top) or Path(path).parent.is_relative_to(real):
        return False
    if os.path.isdir(path):
        return all(_is_part_of(f"{path}/{name}", f"{original}/{name}", top) for name in os.listdir(path))
    return os.path.isfile(path) and os.path.isfile(original) and filecmp.cmp(path, original, shallow=False)
