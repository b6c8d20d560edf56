"""Which file a path means, and whether the agent may have it."""

import os
from dataclasses import dataclass

from orkas_host.base.decoding import Decoded, decode, is_binary
from orkas_host.base.errors import OrkasError
from orkas_host.base.paths import SHARED_TEMP, is_within, path_and_parents, real_path
from orkas_host.engine.tools import ResolvedArgument
from orkas_host.safety.guard.rule import CREATE, REPLACE
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.sandbox.spec import SandboxSpec

MAX_BYTES = 64 << 20
MAX_PATH = 4096


@dataclass(frozen=True)
class SandboxedPath:
    real: str
    typed: str
    spec: SandboxSpec

    @classmethod
    def of(cls, typed: str, spec: SandboxSpec, access: Access = Access.READ) -> "SandboxedPath":
        if "\0" in typed or len(typed) > MAX_PATH:
            raise OrkasError("bad_path", f"A path has up to {MAX_PATH:,} characters, and no NUL.")
        path = os.path.join(spec.workspace, spec.home + typed[1:] if is_within(typed, "~") else typed)
        real = real_path(path)
        if real.startswith(f"{SHARED_TEMP}/") and not spec.rules.access_to(real):
            real = _in_own_temp(real, spec.temp)
        checked = cls(real, typed, spec)
        if spec.rules.access_to(real) < access or (access == Access.WRITE and checked._why_guarded()):
            verb = "read" if access == Access.READ else "written"
            raise OrkasError("outside_sandbox", f"{typed} cannot be {verb}: {checked._why_not(access)}")
        return checked

    @property
    def shown(self) -> str:
        return shown(self.real, self.spec.workspace)

    @property
    def kind(self) -> str:
        return os.path.splitext(self.real)[1].lower()

    @property
    def resolved(self) -> ResolvedArgument:
        """Return the names for rules. A rule on a file holds for its copy in a worktree too."""
        git_folder = self.spec.run.git_folder
        original = [os.path.join(os.path.dirname(git_folder), self.shown)] if git_folder else []
        return ResolvedArgument((self.shown, self.real), (os.path.basename(self.real), *original))

    def read(self) -> bytes:
        if os.path.isdir(self.real):
            raise OrkasError("not_a_file", f"{self.typed} is a folder. stat_file lists it.")
        with self.spec.rules.open(self.real) as file:
            if os.fstat(file.fileno()).st_size > MAX_BYTES:
                message = f"{self.typed} has over {MAX_BYTES >> 20} MiB. Use the shell on it."
                raise OrkasError("too_big", message)
            return file.read(MAX_BYTES)

    def _why_guarded(self) -> str | None:
        if "/.git/" in f"{self.real}/".casefold():
            return "it is git's own"
        guard = self.spec.guard
        return (
            guard.why_refused(self.real, REPLACE if os.path.lexists(self.real) else CREATE) if guard else None
        )

    def _why_not(self, access: Access) -> str:
        spec, folder = self.spec, next(filter(os.path.isdir, path_and_parents(self.real)))
        if reason := spec.protected.why_hidden(self.real) or spec.protected.why_not_grantable(folder):
            return f"{reason}."
        if spec.rules.access_to(self.real) >= access:
            return f"{self._why_guarded()}. Only the user can change it."
        if frozen := next(filter(spec.read_only_reasons.__contains__, path_and_parents(self.real)), None):
            return f"{spec.read_only_reasons[frozen]}."
        if reason := self.spec.run.checkout_refusal(self.real):
            return f"{reason}."
        if folder in spec.protected.homes:
            return "in the home folder, no file can be created and no hidden one used."
        grant = ["orkas", "grants", "add", "--agent", self.spec.run.agent, "--folder", folder]
        write = ["--write"] if access == Access.WRITE else []
        command = spec.run.command_for_user([*grant, *write])
        return f"it is outside the workspace. The user can allow it: {command}"


def _in_own_temp(real: str, temp: str) -> str:
    """Map a path in /tmp to the agent's own, unless it means a file of the user's, which is then refused."""
    own, top = temp + real.removeprefix(SHARED_TEMP), real.removeprefix(SHARED_TEMP).split("/")[1]
    is_in_users_folder = os.path.lexists(f"{SHARED_TEMP}/{top}") and not os.path.lexists(f"{temp}/{top}")
    is_users = os.path.lexists(real) or is_in_users_folder
    return real if is_users and not os.path.lexists(own) else real_path(own)


def shown(real: str, workspace: str) -> str:
    return os.path.relpath(real, workspace) if is_within(real, workspace) else real


def text_in(data: bytes, name: str) -> Decoded:
    if is_binary(data):
        raise OrkasError("not_text", f"{name} is binary. Use the shell on it.")
    return decode(data)
