"""What a remote command asks while it runs. The rules, grants, approvals and audit of this machine answer."""

from collections.abc import Mapping, Sequence
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.engine.jobs import Jobs
from orkas_host.remote.connection import RemoteConnection
from orkas_host.remote.peer import DisconnectedError, Peer
from orkas_host.safety.network.access import HostAccess, HostRefusedError
from orkas_host.safety.network.hosts import Destination
from orkas_host.safety.network.job_ports import ask_to_open
from orkas_host.safety.network.owner import SHELL_OWNER, remote_shell_owner
from orkas_host.safety.network.questions import OpenQuestions, Requester


class RemoteQuestions:
    """This is the near side."""

    def __init__(
        self,
        folders: Folders,
        connection: RemoteConnection,
        requester: Requester,
        questions: OpenQuestions,
        jobs: Jobs,
    ) -> None:
        self._folders = folders
        self._machine = connection.address.machine
        self._run = requester.run
        self._jobs = jobs
        self._access = HostAccess(folders, remote_shell_owner(self._machine), requester, questions)

    async def answer(self, method: str, parameters: Mapping[str, Any]) -> object:
        match method, parameters:
            case "stop_job", {"job": str(job)}:
                return await self._jobs.stop(job)
            case "open_port", {"what": str(what), "port": int(port)}:
                return await ask_to_open(self._folders, self._run, f"{what} on {self._machine}", {}, port)
        try:
            reply = {"value": await self._about_hosts(method, parameters)}
        except HostRefusedError as refusal:
            reply = {"refusal": str(refusal)}
        return reply | {"remarks": self._access.take_remarks()}

    async def _about_hosts(self, method: str, parameters: Mapping[str, Any]) -> object:
        match method, parameters:
            case "require", {"destination": [str(host), int(port)], "name": str(name)}:
                await self._access.require(Destination(host, port), name)
            case "check", {"destination": [str(host), int(port)], "addresses": list(addresses)}:
                return await self._access.checked_addresses(Destination(host, port), addresses)
            case "wait", _:
                await self._access.wait_for_answers()
            case _:
                raise OrkasError("bad_request", "The other machine has sent an unknown request.")
        return None


class ForwardedAccess(HostAccess):
    """This is the far side, whose own rules and grants let nothing through."""

    def __init__(self, folders: Folders, requester: Requester, peer: Peer, call: str) -> None:
        super().__init__(folders, SHELL_OWNER, requester)
        self._peer = peer
        self._call = call

    async def require(self, destination: Destination, name: str = "") -> None:
        await self._forward("require", destination=destination, name=name)
        self.has_connected = True

    async def checked_addresses(self, destination: Destination, addresses: Sequence[str]) -> Sequence[str]:
        return [*await self._forward("check", destination=destination, addresses=addresses)]

    async def wait_for_answers(self) -> None:
        await self._forward("wait")

    def allows(self, destination: Destination) -> bool:
        return False

    def local_ports(self) -> list[int]:
        return []

    async def _forward(self, method: str, **parameters: object) -> Any:
        try:
            reply = await self._peer.call(method, call=self._call, **parameters)
        except (DisconnectedError, OrkasError) as error:
            raise HostRefusedError(f"the user's machine could not decide. {error}") from error
        self._remarks |= {text: text for text in reply["remarks"]}
        if "refusal" in reply:
            raise HostRefusedError(reply["refusal"])
        return reply["value"]
