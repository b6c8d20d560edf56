"""Saying when confinement is the likely cause of a script's failure, and what would lift it."""

import os
import re
import shlex
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from orkas_host.base.paths import SHARED_TEMP, is_within, path_and_parents
from orkas_host.safety.guard.repos import find_repo
from orkas_host.safety.guard.rule import RUNS_UNCONFINED, WRITE
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.sandbox.backends.bubblewrap import Bubblewrap
from orkas_host.safety.sandbox.backends.landlock import Landlock
from orkas_host.safety.sandbox.failure_diagnosis import (
    NO_REPO,
    NO_SOCKETS,
    OFFLINE,
    REFUSED,
    CompletedCommand,
    FailedPath,
    FailureDiagnosis,
)
from orkas_host.safety.sandbox.paths import Access, PathRules
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend, SandboxSpec

MAX_HINTS = 3

_GENERAL_HINT = (
    "the script was refused something, perhaps by its sandbox. `orkas doctor` shows the user its limits."
)


class SandboxHints:
    def __init__(self, spec: SandboxSpec, backend: Backend, network_hint: str) -> None:
        self._spec = spec
        self._protected = spec.protected
        self._data = os.path.realpath(spec.folders.data)
        self._backend = backend
        self._run = spec.run
        self._network_hint = network_hint

    def explain(self, completed: CompletedCommand) -> list[str]:
        if self._backend is UNCONFINED:
            return []
        diagnosis = FailureDiagnosis(completed, self._run)
        hints = [
            *self._refusal_hints(completed),
            *self._socket_hints(diagnosis),
            *self._git_hints(diagnosis),
            *self._file_hints(diagnosis),
            *self._temp_hints(diagnosis),
        ]
        if not hints and completed.status and diagnosis.mentions(REFUSED):
            hints.append(_GENERAL_HINT)
        return [f"Confinement: {hint}" for hint in islice(dict.fromkeys(hints), MAX_HINTS)]

    def wanted_dot_folder(self, completed: CompletedCommand) -> str | None:
        """Return the name of a hidden folder that a failed script has tried to make in the home folder."""
        if not (completed.status and isinstance(self._backend, Bubblewrap)):
            return None
        taken = {each.target for each in self._spec.private_mounts}
        for suspect in FailureDiagnosis(completed, self._run).suspects():
            name, _, inside = suspect.real.removeprefix(f"{self._spec.home}/").partition("/")
            path = f"{self._spec.home}/{name}"
            is_folder = inside or re.search(r"mkdir|makedirs|create directory", completed.stderr)
            is_free = not (os.path.lexists(path) or path in taken or self._protected.why_not_grantable(path))
            if suspect.complaint == "cannot write" and name.startswith(".") and is_folder and is_free:
                return name
        return None

    def written_environment(self, completed: CompletedCommand) -> str | None:
        """Return the folder of an installed library into which a failed script has tried to write."""
        if not (completed.status and isinstance(self._backend, Bubblewrap) and self._backend.has_overlays):
            return None
        suspects = FailureDiagnosis(completed, self._run).suspects()
        written = (suspect.real for suspect in suspects if suspect.complaint == "cannot write")
        folders = (found[0] for real in written if (found := re.match(r".*?/site-packages(?=/)", real)))
        ours = (each for each in folders if is_within(each, self._data) and self._spec.rules.access_to(each))
        return next((folder for folder in ours if folder not in self._spec.overlaid), None)

    @cached_property
    def _enforced(self) -> PathRules:
        return self._backend.enforced(self._spec.rules)

    def _refusal_hints(self, completed: CompletedCommand) -> Iterator[str]:
        """Yield one hint for each reason for which the guard has refused a path."""
        for reason, path in {reason: path for path, reason in reversed(completed.refusals)}.items():
            if self._spec.rules.access_to(path) == Access.WRITE:
                yield _guard_hint(path, reason)

    def _why_guarded(self, real: str) -> str | None:
        """Guess why the guard has refused a path, under a back end whose refusals the keeper does not see."""
        guard = self._spec.guard
        if self._backend.supervises or not guard or self._spec.rules.access_to(real) != Access.WRITE:
            return None
        repo, is_gits, _ = real.partition("/.git/")
        reason = guard.why_refused(real, WRITE)
        if is_gits and reason != RUNS_UNCONFINED and isinstance(self._backend, Bubblewrap):
            risk = "on this system, a script that can commit can also destroy the repo's history"
            return f"{risk}. The user can allow that: {self._grant(repo, 'write')}"
        return reason and _guard_hint(real, reason)

    def _socket_hints(self, diagnosis: FailureDiagnosis) -> Iterator[str]:
        # Under Landlock, even a server of the script's own needs the network.
        signs = rf"{OFFLINE}|port \d+" if isinstance(self._backend, Landlock) else OFFLINE
        if not self._spec.egress and diagnosis.mentions(signs):
            yield f"the script had no network. {self._network_hint}"
        elif diagnosis.mentions(NO_SOCKETS):
            yield "the script may not use this kind of socket here. `orkas doctor` says why."

    def _git_hints(self, diagnosis: FailureDiagnosis) -> Iterator[str]:
        is_outside_a_repo = diagnosis.mentions(NO_REPO) and not self._run.git_folder
        repo = find_repo(self._spec.workspace) if is_outside_a_repo else None
        if repo and not (self._spec.rules.access_to(repo) or self._protected.why_not_grantable(repo)):
            yield f"the workspace's repo lies outside it. The user can allow it: {self._grant(repo, 'write')}"

    def _file_hints(self, diagnosis: FailureDiagnosis) -> Iterator[str]:
        explained = set()
        for suspect in diagnosis.suspects():
            if suspect.real not in explained and (verb := self._what_it_could_not_do(suspect)):
                explained.add(suspect.real)
                yield self._path_hint(suspect.real, verb)

    def _what_it_could_not_do(self, suspect: FailedPath) -> str | None:
        access = self._enforced.access_to(real := suspect.real)
        if access == Access.WRITE and suspect.complaint != "missing" and self._why_guarded(real):
            return "write"
        if access == Access.WRITE or is_within(real, "/dev"):
            return None
        if not access and suspect.complaint != "cannot write" and os.path.lexists(real):
            return "read"
        if suspect.complaint != "missing":
            return "write"
        folder = os.path.dirname(real)
        could_be_output = (
            suspect.is_surely_a_path and folder not in ("/", SHARED_TEMP) and os.path.isdir(folder)
        )
        return "create" if could_be_output and not access else None

    def _path_hint(self, real: str, verb: str) -> str:
        folder = next(filter(os.path.isdir, path_and_parents(real)))
        if reason := self._why_guarded(real):
            return reason
        if reason := self._protected.why_hidden(real):
            return f"scripts can never {verb} {real}: {reason}."
        folder = folder.partition("/.git/")[0].removesuffix("/.git")
        if reason := self._why_no_grant_helps(real, folder, verb):
            return f"scripts cannot {verb} {real}: {reason}. {self._alternative(real, folder, verb)}"
        grant = self._grant(folder, verb)
        if verb == "create":
            condition = "If the script meant to create it"
            return f"{real} does not exist. {condition}, the user can allow that: {grant}"
        once = f"{self._single_file_advice(real)} Or the" if verb == "read" and real != folder else "The"
        return f"the script may not {verb} {real}. {once} user can allow it: {grant}"

    def _why_no_grant_helps(self, real: str, folder: str, verb: str) -> str | None:
        if not is_within(real, self._spec.workspace) and (reason := self._run.checkout_refusal(real)):
            return reason
        if frozen := next(filter(self._spec.read_only_reasons.__contains__, path_and_parents(real)), None):
            return self._spec.read_only_reasons[frozen]
        if folder in self._protected.homes and (verb != "read" or real.startswith(f"{folder}/.")):
            return "in the home folder they can neither create a file nor use a hidden one"
        if self._enforced.by_path.get(folder) == Access.NONE:
            return f"{folder} also holds protected files"
        if folder == SHARED_TEMP and verb != "read":
            return "they have a $TMPDIR of their own"
        return self._protected.why_not_grantable(folder)

    def _alternative(self, real: str, folder: str, verb: str) -> str:
        if self._run.checkout_refusal(real):
            return "Use a place in the worktree."
        if verb == "read" and os.path.isfile(real) and not self._protected.why_not_grantable(real):
            return self._single_file_advice(real)
        new = os.path.join(folder, os.path.relpath(real, folder).split("/")[0])
        is_tools_folder = "/." in new.removeprefix(self._spec.workspace) and not os.path.splitext(new)[1]
        if is_tools_folder and not (os.path.lexists(new) or self._protected.why_not_grantable(new)):
            commands = f"mkdir {shlex.quote(new)} && {self._grant(new, 'write')}"
            return f"If it is a folder, the user can allow it: {commands}"
        if folder == self._spec.workspace:
            return "Use a subfolder, or another --workspace."
        return "Use a place in the workspace."

    def _single_file_advice(self, real: str) -> str:
        if self._run.agent == USER:
            return f"Add --attach {shlex.quote(real)} for this once."
        return "A copy in the workspace would do."

    def _grant(self, folder: str, verb: str) -> str:
        agent = () if self._run.agent == USER else ("--agent", self._run.agent)
        write = () if verb == "read" else ("--write",)
        return self._run.command_for_user(["orkas", "grants", "add", *agent, "--folder", folder, *write])

    def _temp_hints(self, diagnosis: FailureDiagnosis) -> Iterator[str]:
        """Say where a result in the script's private /tmp is kept, since the script cannot know."""
        for path in diagnosis.paths_of_results():
            kept = self._spec.temp + path.removeprefix("/tmp")
            if path.startswith("/tmp/") and not self._spec.rules.access_to(path) and os.path.lexists(kept):
                yield f"the script has a /tmp of its own. Its {path} is kept for a week as {kept}"


def _guard_hint(path: str, reason: str) -> str:
    return f"scripts cannot change {path}, since {reason}. Only the user can, in a terminal of their own."
