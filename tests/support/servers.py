"""Servers on loopback: any in a thread, git's own HTTP backend, and a real sshd."""

import base64
import getpass
import os
import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import ThreadingTCPServer
from urllib.parse import urlsplit

from support.machine import COMMANDS, program
from support.repos import Executable, write_files


class _GitHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        _, _, path, query, _ = urlsplit(self.path)  # As a proxy, it gets whole URLs.
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        expected = server.login and f"Basic {base64.b64encode(server.login.encode()).decode()}"
        if server.redirect:
            self._answer(301, {"Location": server.redirect + self.path})
        elif path.startswith("/page/"):
            self._answer(200, {"Content-Type": "text/html"}, b"<html>\n<p>Sign in</p>\n</html>")
        elif path.startswith("/sso/"):
            text = (
                b"\x1b[2JThis organisation uses SSO.\nTo get access, visit https://forge.invalid/sso?id=1\n"
            )
            self._answer(403, {"Content-Type": "text/plain"}, text)
        elif server.is_dumb:
            file = server.root / path.lstrip("/")
            self._answer(*((200, {}, file.read_bytes()) if file.is_file() else (404, {})))
        elif expected and self.headers.get("Authorization") != expected:
            self._answer(401, {"WWW-Authenticate": "Basic"})
        else:
            self._ask_git(path, query, body)

    do_POST = do_GET  # noqa: N815

    def _ask_git(self, path, query, body):
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "someone",  # Without one, git takes no push.
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", "") if self.server.version == 2 else "",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        output = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        self.server.bytes_sent += len(content)
        self._answer(int(headers.pop("Status", "200")[:3]), headers, content)

    def _answer(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def in_thread(server):
    with server:
        (thread := threading.Thread(target=server.serve_forever, args=(0.01,))).start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def git_server(root, tls=None):
    server = ThreadingHTTPServer(("127.0.0.1", 0), _GitHandler)
    server.root, server.version, server.bytes_sent = root, 2, 0
    server.login = server.redirect = server.is_dumb = None
    server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    with in_thread(server):
        yield server


def ssh_command(folder):
    """A GIT_SSH_COMMAND under which every host is an sshd of our own, reached without a port."""
    folder.mkdir()
    for key in ("host", "user"):
        subprocess.run(
            [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True
        )
    (folder / "sshd").write_text(
        f"HostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nStrictModes no\n"
        "AcceptEnv GIT_PROTOCOL\n"
        f"PermitUserRC no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nSetEnv HOME={folder}\n"
    )
    (folder / "known").write_text(f"* {(folder / 'host.pub').read_text()}")
    (folder / "ssh").write_text(
        f"ProxyCommand {program('sshd')} -i -f {folder}/sshd -E {folder}/log\nUser {getpass.getuser()}\n"
        f"IdentityFile {folder}/user\nIdentitiesOnly yes\nUserKnownHostsFile {folder}/known\n"
    )
    return f"ssh -F {folder}/ssh"


@contextmanager
def ssh_server(folder):
    """The same sshd behind a loopback port. Gives a GIT_SSH_COMMAND, the port, and a key that it accepts.

    The client's own copy of that key has a passphrase.
    """
    command = ssh_command(folder)
    key = shutil.copy(folder / "user", folder / "unlocked")
    subprocess.run(
        [program("ssh-keygen"), "-q", "-p", "-a", "1", "-N", "passphrase", "-f", folder / "user"], check=True
    )
    (folder / "ssh").write_text((folder / "ssh").read_text().partition("\n")[2])
    with _sshd(folder) as port:
        yield command, port, key


@contextmanager
def _sshd(folder):
    def serve(connection, *_):
        argv = [program("sshd"), "-i", "-f", folder / "sshd", "-E", folder / "log"]
        subprocess.run(argv, stdin=connection, stdout=connection)

    with in_thread(ThreadingTCPServer(("127.0.0.1", 0), serve)) as server:
        yield server.server_address[1]


@contextmanager
def reachable_by_ssh(machine, far):
    """Gives `machine` an `ssh` that logs in to `far`, and lends the address of its workspace."""
    command = ssh_command(folder := machine.root / "ssh")
    variables = " ".join(f'"{name}={value}"' for name, value in far.env.items())
    (folder / "sshd").write_text((folder / "sshd").read_text().replace(f"HOME={folder}", variables))
    (folder / "ssh").write_text((folder / "ssh").read_text().partition("\n")[2])
    write_files(folder / "bin", {"ssh": Executable(f'#!/bin/sh\nexec {program("ssh")}{command[3:]} "$@"\n')})
    machine.env["PATH"] = f"{folder}/bin:{machine.env['PATH']}"
    (far.home / ".local/bin").mkdir(parents=True, exist_ok=True)
    (far.home / ".local/bin/orkas-remote").symlink_to(COMMANDS / "orkas-remote")
    with _sshd(folder) as port:
        yield f"ssh://127.0.0.1:{port}{far.workspace}"


@contextmanager
def ssh_agent(key):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        socket = f"{folder}/agent"
        with subprocess.Popen([program("ssh-agent"), "-D", "-a", socket], stdout=subprocess.PIPE) as agent:
            try:
                agent.stdout.readline()
                subprocess.run([program("ssh-add"), "-q", key], env={"SSH_AUTH_SOCK": socket}, check=True)
                yield socket
            finally:
                agent.terminate()
