"""Connect to a git server with the user's ssh client, which the launcher starts in place of dulwich."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from dulwich.client import SSHGitClient, SSHVendor, SubprocessWrapper, get_transport_and_path
from dulwich.config import Config

from orkas_host.safety.process.spawn import Command, start_ssh, stderr_tail


class _Connection(SubprocessWrapper):
    def close(self, timeout: int | None = None) -> None:
        """The vendor's stack ends the process."""


class LauncherVendor(SSHVendor):
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._stderr = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def run_command(
        self,
        host: str,
        command: bytes,
        username: str | None = None,
        port: int | None = None,
        password: str | None = None,
        key_filename: str | None = None,
        ssh_command: str | None = None,
        protocol_version: int | None = None,
    ) -> SubprocessWrapper:
        may_prompt = os.isatty(0)
        line = os.environ.get("GIT_SSH_COMMAND") or ssh_command or "ssh"  # git has a shell read it.
        options = ["SetEnv GIT_PROTOCOL=version=2", "ConnectTimeout=30", "ServerAliveInterval=20"]
        options += [] if may_prompt else ["BatchMode=yes"]
        argv = [
            *(["ssh"] if line == "ssh" else ["/bin/sh", "-c", f'{line} "$@"', "ssh"]),
            "-x",
            *(word for option in options for word in ("-o", option)),
            *(["-p", str(port)] if port else []),
            "--",
            f"{username}@{host}" if username else host,
            os.fsdecode(command),
        ]
        tree = start_ssh(Command(argv, Path.cwd(), os.environ), self._stderr, may_prompt=may_prompt)
        return _Connection(self._stack.enter_context(tree).process)

    def error_text(self) -> str:
        """Return the end of what ssh and the server wrote to stderr."""
        return stderr_tail(self._stderr)


def ssh_client(address: str, config: Config, vendor: LauncherVendor) -> tuple[SSHGitClient, str]:
    client, path = get_transport_and_path(address, config=config, thin_packs=False)
    assert isinstance(client, SSHGitClient)
    client.ssh_vendor = vendor
    return client, path
