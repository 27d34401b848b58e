"""How clients reach the broker: plainly or under TLS, over WebSockets, through a proxy."""

import os
import socket
import ssl
from dataclasses import dataclass
from functools import cache
from typing import Literal, Self

MQTT_PORT, MQTT_TLS_PORT = 1883, 8883
_VERSIONS = {"1.2": ssl.TLSVersion.TLSv1_2, "1.3": ssl.TLSVersion.TLSv1_3}
_UPGRADE = (
    b"GET /mqtt HTTP/1.1\r\nHost: broker\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: bWFkZS11cC1mb3ItYS1sYQ==\r\nSec-WebSocket-Version: 13\r\n"
    b"Sec-WebSocket-Protocol: mqtt\r\n\r\n"
)


@dataclass(frozen=True)
class Transport:
    tls: Literal["1.2", "1.3"] | None = None
    websockets: bool = False
    # HAProxy, which sends a PROXY header, either decrypts or passes TLS on to the broker's host.
    proxy: Literal["ends-tls", "passes-tls"] | None = None
    broker: Literal["mosquitto", "rabbitmq", "nats"] = "mosquitto"
    key: str = "rsa:2048"  # of the server's certificate; or "rsa:4096", or "ec"
    ciphers: str = "ECDHE+AESGCM"  # of TLS 1.2

    @property
    def port(self) -> int:
        if self.websockets:
            return 443 if self.tls else 9001
        return MQTT_TLS_PORT if self.tls else MQTT_PORT

    @cache  # noqa: B019 (there are a few, and they last as long as the program)
    def context(self) -> ssl.SSLContext:
        """A client's. The lab's certificates are self-signed, so it checks none."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.minimum_version = context.maximum_version = _VERSIONS[self.tls]
        context.set_ciphers(self.ciphers)
        return context

    def connect(self, address: tuple[str, int], timeout: float) -> "socket.socket | WebSocket":
        """A stream that is ready for MQTT's own bytes."""
        peer = socket.create_connection(address, timeout)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.tls:
            peer = self.context().wrap_socket(peer)
        return WebSocket(peer) if self.websockets else peer


PLAIN = Transport()
SETTINGS = {
    "tls": Transport("1.3"),
    "tls-1.2": Transport("1.2", key="ec"),
    "websockets": Transport(websockets=True),
    "tls-443": Transport("1.3", websockets=True),
    "proxy": Transport("1.3", proxy="ends-tls"),
    "proxy-tls": Transport("1.3", proxy="passes-tls"),
}


class WebSocket:
    """Enough of a client for the exercises: it sends a frame for each write. RFC 6455."""

    def __init__(self, peer: socket.socket) -> None:
        self._peer = peer
        self.settimeout, self.close = peer.settimeout, peer.close
        peer.sendall(_UPGRADE)
        reply = b""
        while not reply.endswith(b"\r\n\r\n"):
            if not (more := peer.recv(1)):
                peer.close()
                raise ConnectionError("the server made no WebSocket")
            reply += more

    def sendall(self, data: bytes) -> None:
        size, mask = len(data), os.urandom(4)
        length = bytes([0x80 | size]) if size < 126 else b"\xfe" + size.to_bytes(2)
        masked = int.from_bytes(data) ^ int.from_bytes((mask * (size // 4 + 1))[:size])
        self._peer.sendall(b"\x82" + length + mask + masked.to_bytes(size))

    def recv(self, size: int) -> bytes:
        """What a short frame holds."""
        return self._peer.recv(size + 2)[2:]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
