"""What else a plant runs: time, web and logins, each as a server and a client; and lookups.

They have the real protocols' turns and sizes, and no more of them than a monitor sees.
"""

import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread

from lab.site import PASSWORD

FTP, SSH, DNS, HTTP, NTP, OTHER_SSH, OTHER_HTTP = 21, 22, 53, 80, 123, 2222, 8080
ODD_HTTP = 9_998
CHUNK = 32_768
TIMEOUT = 5
_KEY_EXCHANGE = ((1_392, 1_080), (48, 560), (84, 52))  # bytes each way
_TRY_SIZE, _REPLY_SIZE = 148, 52
TRIES_PER_LOGIN = 3


def listen(port: int) -> socket.socket:
    if port != NTP:
        return socket.create_server(("", port), backlog=128)
    listener = socket.socket(type=socket.SOCK_DGRAM)
    listener.bind(("", port))
    return listener


def serve(listener: socket.socket, stopping: Event) -> None:
    port = listener.getsockname()[1]
    listener.settimeout(0.5)
    with listener:
        while not stopping.is_set():
            with suppress(OSError):
                if port == NTP:
                    question, asker = listener.recvfrom(2048)
                    listener.sendto(b"\x24\x02" + question[2:48], asker)
                else:
                    peer = listener.accept()[0]
                    Thread(target=_attend, args=(_SERVERS[port], peer), daemon=True).start()


def _attend(server: Callable[[socket.socket], None], peer: socket.socket) -> None:
    with peer, suppress(OSError):
        peer.settimeout(60)
        server(peer)


def _ask(question: bytes, address: tuple[str, int]) -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as asker:
        asker.settimeout(TIMEOUT)
        asker.sendto(question, address)
        asker.recv(2048)


def look_up(server: str, name: str, record_type: int = 1) -> None:
    labels = b"".join(bytes([len(part)]) + part.encode() for part in name.split("."))
    header = struct.pack("!6H", time.monotonic_ns() & 0xFFFF, 0x0100, 1, 0, 0, 0)
    _ask(header + labels + struct.pack("!B2H", 0, record_type, 1), (server, DNS))


def ask_time(server: str) -> None:
    _ask(b"\x23" + bytes(47), (server, NTP))


def _receive(peer: socket.socket, size: int) -> bytes:
    """Read `size` bytes, and return the last piece of them."""
    piece = b""
    while size > 0:
        if not (piece := peer.recv(min(size, CHUNK))):
            raise ConnectionError("closed early")
        size -= len(piece)
    return piece


def _web_server(peer: socket.socket) -> None:
    """`GET /N` sends N bytes, at about 1 MB a second; `PUT` takes whatever comes."""
    request = peer.recv(CHUNK).split()
    size = int(request[1][1:]) if request[:1] == [b"GET"] else 0
    while request[:1] == [b"PUT"] and peer.recv(CHUNK):
        pass
    peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size)
    for sent in range(0, size, CHUNK):
        peer.sendall(bytes(min(CHUNK, size - sent)))
        time.sleep(0.03)


def download(address: tuple[str, int], size: int, name: str = "www.example.com") -> None:
    with socket.create_connection(address, TIMEOUT) as peer:
        peer.sendall(f"GET /{size} HTTP/1.1\r\nHost: {name}\r\n\r\n".encode())
        while peer.recv(CHUNK):
            pass


def _ftp_server(peer: socket.socket) -> None:
    peer.sendall(b"220 Plant file server\r\n")
    while line := peer.recv(256):
        if line.startswith(b"USER"):
            peer.sendall(b"331 Password required\r\n")
        else:
            right = line.split()[1:] == [PASSWORD.encode()]
            peer.sendall(b"230 Logged in\r\n" if right else b"530 Login incorrect\r\n")


def _ssh_server(peer: socket.socket) -> None:
    peer.sendall(b"SSH-2.0-lab_server\r\n")
    peer.recv(256)
    peer.sendall(bytes(16))
    for asked, answered in _KEY_EXCHANGE:
        _receive(peer, asked)
        peer.sendall(bytes(answered))
    for _ in range(TRIES_PER_LOGIN):
        if _receive(peer, _TRY_SIZE).rstrip() == PASSWORD.encode():
            peer.sendall(bytes(_REPLY_SIZE))
            while peer.recv(256):
                peer.sendall(bytes(700))
            return
        peer.sendall(bytes(_REPLY_SIZE))


def log_in(address: tuple[str, int], passwords: list[str], commands: int = 0) -> None:
    """Try each password on one FTP or SSH-like connection, then type some commands."""
    with socket.create_connection(address, TIMEOUT) as peer:
        peer.recv(256)
        if address[1] == FTP:
            turns = [t for p in passwords for t in (b"USER admin\r\n", f"PASS {p}\r\n".encode())]
        else:
            turns = [b"SSH-2.0-lab_client\r\n", *(bytes(asked) for asked, _ in _KEY_EXCHANGE)]
            turns += [password.encode().ljust(_TRY_SIZE) for password in passwords]
        for turn in turns:
            peer.sendall(turn)
            peer.recv(CHUNK)
        for _ in range(commands):
            time.sleep(0.7)
            peer.sendall(bytes(36))
            peer.recv(CHUNK)


_SERVERS = {
    FTP: _ftp_server,
    SSH: _ssh_server,
    OTHER_SSH: _ssh_server,
    HTTP: _web_server,
    OTHER_HTTP: _web_server,
    ODD_HTTP: _web_server,
}
