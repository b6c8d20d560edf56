"""Running the steps of one build, confined."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from orkas_host.base.atomic import staging_folder
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.paths import is_within
from orkas_host.base.progress import ProgressDisplay
from orkas_host.base.settings import BUILD_SECONDS
from orkas_host.base.text import one_line, shorten
from orkas_host.safety.permissions.runs import USER, Run
from orkas_host.safety.process.monitor import Monitor
from orkas_host.safety.process.spawn import Command, run_build
from orkas_host.safety.sandbox.builder import SandboxBuilder
from orkas_host.safety.sandbox.package_variables import download_variables
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.sandbox.request import SandboxRequest
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend
from orkas_pkg.ecosystems.step_options import StepOptions

if TYPE_CHECKING:
    from orkas_pkg.ecosystems.build_network import BuildNetwork

TAIL_BYTES = 1 << 16
SHOWN_LINES = 25

_LOGIN = re.compile(r"(?<=//)[^/@\s]+@")
_NOT_THE_PACKAGES_FAULT = re.compile(
    r"No space left|ENOSPC|[Qq]uota exceeded|error sending request|Request failed after"
    r"|npm (error|ERR!) code (EAI_AGAIN|ECONN|ENETUNREACH|ENOTFOUND|ETIMEDOUT)"
)


class StepError(OrkasError):
    """A failure that lies in what the step was asked to install."""

    def __init__(self, output: str) -> None:
        super().__init__("build_failed", output)


class BuildSandbox:
    def __init__(
        self,
        folders: Folders,
        owner: str,
        folder: Path,
        scratch: Path,
        backend: Backend,
        network: "BuildNetwork | None",
    ) -> None:
        """Steps can write `folder` and `scratch` alone, and a cache that is the `owner`'s."""
        self.folder = folder
        self.scratch = scratch
        self.progress = ProgressDisplay()
        self._owner = owner
        self._backend = backend
        self._network = network
        self._seconds = BUILD_SECONDS.read(folders)
        self.builder = SandboxBuilder(folders, Run(USER, scratch, os.environ))

    def run(self, argv: Sequence[str | Path], folder: Path, options: StepOptions) -> str:
        """Run one step, and return the end of its output."""
        given, proxied = (
            self._network.settings_for_step(options, self.scratch) if self._network else (options, [])
        )
        paths = dict.fromkeys(map(str, (self.folder, self.scratch)), Access.WRITE)
        request = SandboxRequest(f"build {self._owner}", paths, toolchain=given.readable)
        spec = self.builder.build(request)
        variables = {"CI": "true", "NO_COLOR": "1", **download_variables(self.folder), **given.variables}
        command = Command([*map(str, argv)], folder, os.environ, variables, proxied=proxied)
        tail = bytearray()

        def on_output(data: bytes) -> None:
            tail[:] = (tail + data)[-TAIL_BYTES:]
            last = _masked(tail[-1000:], options.secrets).rpartition("\n")[0].rpartition("\n")[2]
            self.progress.detail(shorten(one_line(last.strip()), 70))

        with ExitStack() as stack:
            stack.callback(self.progress.clear)
            network = None
            if self._network:
                network = stack.enter_context(self._network.serving(command, spec, self._backend))
                command, spec = network.command, network.spec
            monitor = stack.enter_context(Monitor(spec, self._backend))
            exit_status = run_build(command, self._backend, spec, self._seconds, on_output)
        remarks = network.remarks(has_failed=False) if network else []
        if exit_status and (reason := monitor.why_stopped(exit_status)):
            raise OrkasError("build_failed", f"{Path(argv[0]).name} was stopped, because {reason}.")
        output = _masked(tail, options.secrets).strip()
        if exit_status and not exit_status.status:
            return output
        failure = self._failure(Path(argv[0]).name, exit_status.status if exit_status else None, output)
        raise OrkasError(failure.code, "\n".join([str(failure), *remarks])) if remarks else failure

    def read(self, file: Path) -> str:
        """Read what a step has written. Its code may have put a link there, to one of the user's files."""
        if not any(
            is_within(os.path.realpath(file), os.path.realpath(each)) for each in (self.folder, self.scratch)
        ):
            raise StepError(f"{file.name} leads out of the build's folder.")
        return file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""

    def _failure(self, program: str, status: int | None, output: str) -> OrkasError:
        last = [f"  {shorten(line, 500)}" for line in output.splitlines() if line.strip()][-SHOWN_LINES:]
        if status is None:
            first = f"{program} took over {self._seconds:g} s (the setting {BUILD_SECONDS.key})."
            return OrkasError("build_failed", "\n".join([first, *last]))
        message = "\n".join([f"{program} exited with status {status}:", *last])
        if _NOT_THE_PACKAGES_FAULT.search(output):
            return OrkasError("build_failed", message)
        return StepError(message)


@contextmanager
def open_build_sandbox(
    folders: Folders,
    package: str,
    source: str,
    folder: Path | None,
    backend: Backend,
    requirements: Sequence[str] = (),
) -> Iterator[BuildSandbox]:
    """Without a `folder` nothing is built, so the steps have no network."""
    network = None
    if folder and backend is not UNCONFINED:
        from orkas_pkg.ecosystems.build_network import BuildNetwork  # Slow to import.

        network = BuildNetwork(folders, package, requirements)
    with staging_folder(folders) as scratch:
        sandbox = BuildSandbox(folders, f"{package} {source}", folder or scratch, scratch, backend, network)
        try:
            yield sandbox
        finally:
            sandbox.builder.discard_temp()


def _masked(output: bytearray, secrets: Sequence[str]) -> str:
    text = _LOGIN.sub("", output.decode(errors="replace"))
    for secret in filter(None, secrets):
        text = text.replace(secret, "***")
    return text
