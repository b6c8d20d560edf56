"""Answer a child's DNS queries without sending any, since a query could carry data out.

Each name gets an address of its own, by which the proxy later knows which host a connection is for.
"""

from contextlib import suppress
from ipaddress import IPv4Network

from anyio.streams.buffered import BufferedByteStream

from orkas_host.safety.network.hosts import normalized_host

PORT = 53
RESOLVER_OPTIONS = {"RES_OPTIONS": "use-vc ndots:0"}
"""These make the C library ask over TCP, which reaches the proxy, and for a name just as it was given."""

_ADDRESSES = IPv4Network("198.18.0.0/15")


class FakeDns:
    def __init__(self) -> None:
        self._addresses: dict[str, str] = {}
        self.names: dict[str, str] = {}
        """This maps each address that was given out to its name."""

    async def serve(self, stream: BufferedByteStream) -> None:
        while True:
            size = int.from_bytes(await stream.receive_exactly(2))
            if (answer := self._answer(await stream.receive_exactly(size))) is None:
                return
            await stream.send(answer)

    def _answer(self, wire: bytes) -> bytes | None:
        from dns import exception, message, rdatatype, rrset  # Slow to import, and few clients ask.

        with suppress(exception.DNSException, ValueError, IndexError):
            response = message.make_response(query := message.from_wire(wire), recursion_available=True)
            if (question := query.question[0]).rdtype == rdatatype.A:
                address = self._address_for(normalized_host(question.name.to_text()))
                response.answer.append(rrset.from_text(question.name, 3600, "IN", "A", address))
            return response.to_wire(prepend_length=True)
        return None

    def _address_for(self, name: str) -> str:
        if name not in self._addresses:
            self._addresses[name] = address = str(_ADDRESSES[len(self.names) + 1])
            self.names[address] = name
        return self._addresses[name]
