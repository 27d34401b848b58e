"""Record encrypted sessions for the session classifier: `python -m lab.sessions`, as root.

Each client makes the sessions of each ending from a host of its own, so the address is the label.
"""

import random
import signal
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from socket import inet_ntoa

import dpkt
from xopen import xopen

from flowwarden.records import Ending
from lab import session_clients
from lab.brokers import Broker
from lab.network import GATEWAY, Network
from lab.plans import ROOT
from lab.plant import recording
from lab.session_clients import Session
from lab.site import BROKER, PROXY
from lab.transport import Transport

FOLDER = ROOT / "lab/recordings/sessions"
CLIENTS = {"script": 24, "paho": 8, "mosquitto_pub": 4, "gnutls": 4, "mqtt_js": 8}  # of each ending
SETTINGS = {
    "mosquitto-1.3": Transport("1.3"),
    "mosquitto-1.2": Transport("1.2", key="ec", ciphers="ECDHE+CHACHA20"),
    "mosquitto-websockets": Transport("1.3", websockets=True, key="rsa:4096"),
    "mosquitto-haproxy": Transport("1.3", proxy="ends-tls", key="ec"),
    "rabbitmq-1.3": Transport("1.3", broker="rabbitmq", key="ec"),
    "rabbitmq-1.2": Transport("1.2", broker="rabbitmq", key="rsa:4096"),
    "nats-1.3": Transport("1.3", broker="nats", key="ec"),
    "nats-1.2": Transport("1.2", broker="nats"),
}
LABELS = {f"10.7.0.{20 + index}": each for index, each in enumerate(product(CLIENTS, Ending))}
_HOSTS = {f"{client}-{ending:d}": address for address, (client, ending) in LABELS.items()}
_ADDRESSES = {GATEWAY: "10.7.0.1", PROXY: "10.7.0.5", BROKER: "10.7.0.10", **_HOSTS}
_HEADER, _HANDSHAKE, _HELLO_START = 5, 22, 6


def record(name: str) -> None:
    transport, chance = SETTINGS[name], random.Random(name)
    with tempfile.TemporaryDirectory() as scratch, Network(_ADDRESSES) as network:
        broker, raw = Broker(network, Path(scratch), transport), Path(scratch, "raw.pcap")
        with recording(network, raw):
            for host, (client, ending) in zip(_HOSTS, LABELS.values(), strict=True):
                sessions = [
                    Session.random(broker, host, ending, chance) for _ in range(CLIENTS[client])
                ]
                network.call(host, _play, client, sessions).result()
        FOLDER.mkdir(exist_ok=True)
        with xopen(path := FOLDER / f"{name}.pcap.zst", "wb", compresslevel=19, threads=0) as file:
            dpkt.pcap.Writer(file).writepkts(_blanked(raw))
    print(f"{path}: {path.stat().st_size:,} bytes", flush=True)


def _play(client: str, sessions: list[Session]) -> None:
    if client == "mqtt_js":
        session_clients.mqtt_js(sessions)
        return
    for session in sessions:
        getattr(session_clients, client)(session)


def _blanked(path: Path) -> Iterator[tuple[float, bytes]]:
    """The clients' TCP frames, with zeros for what TLS encrypts, which would not compress."""
    streams: dict[tuple, tuple[int, bytearray]] = {}
    with path.open("rb") as file:
        for time, frame in dpkt.pcap.Reader(file):
            packet = dpkt.ethernet.Ethernet(frame).data
            if not isinstance(segment := getattr(packet, "data", None), dpkt.tcp.TCP):
                continue
            if not LABELS.keys() & {inet_ntoa(packet.src), inet_ntoa(packet.dst)}:
                continue
            ends = (packet.src, packet.dst, segment.sport, segment.dport)
            if segment.flags & dpkt.tcp.TH_SYN:
                streams[ends] = segment.seq + 1, bytearray()
            if size := len(segment.data):
                first, stream = streams[ends]
                offset = (segment.seq - first) % (1 << 32)
                stream[offset : offset + size] = segment.data
                frame = frame[:-size] + _only_headers(stream)[offset : offset + size]
            yield time, frame


def _only_headers(stream: bytearray) -> bytes:
    kept, offset = bytearray(len(stream)), 0
    while offset < len(stream):
        is_hello = not offset and stream[0] == _HANDSHAKE
        end = offset + _HEADER + _HELLO_START * is_hello
        kept[offset:end] = stream[offset:end]
        offset += _HEADER + int.from_bytes(stream[offset + 3 : offset + _HEADER])
    return bytes(kept)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the namespaces are removed
    for setting in sys.argv[1:] or SETTINGS:
        record(setting)
