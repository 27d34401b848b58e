"""A real Mosquitto on loopback, clients with addresses of their own, and what its log gives."""

import socket
import struct
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

from flowwarden.records import EventKind, address_text, concatenated
from flowwarden.sources.recognise import open_source

USER, PASSWORD = "plant", "right"


def text(value):
    return struct.pack("!H", len(value.encode())) + value.encode()


def packet(first, body):
    size, length = len(body), b""
    while size > 127:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([first]) + length + bytes([size]) + body


def connect_packet(name, password=PASSWORD, will=None):
    flags, last_words = (0xC6, text(will) + text("gone")) if will else (0xC2, b"")
    head = text("MQTT") + bytes([4, flags, 0, 60])
    return packet(0x10, head + text(name) + last_words + text(USER) + text(password))


class Client:
    """Each call returns once the broker has dealt with it."""

    def __init__(self, port, host):
        source = (f"127.0.0.{host}", 0)
        self.socket = socket.create_connection(("127.0.0.1", port), 30, source)

    def ask(self, data):
        self.socket.sendall(data)
        with suppress(ConnectionResetError):
            self.socket.recv(4096)
        return self

    def log_in(self, name, password=PASSWORD, will=None):
        return self.ask(connect_packet(name, password, will))

    def publish(self, topic, body=b"1"):
        return self.ask(packet(0x32, text(topic) + b"\0\1" + body))

    def subscribe(self, topic):
        return self.ask(packet(0x82, b"\0\1" + text(topic) + b"\0"))

    def unsubscribe(self, topic):
        return self.ask(packet(0xA2, b"\0\1" + text(topic)))

    def break_the_rules(self):
        self.ask(packet(0x36, text("qos/3") + b"\0\1")).leave()

    def leave(self):
        with self.socket, suppress(OSError):
            self.socket.sendall(b"\xe0\0")
            while self.socket.recv(4096):
                pass


@contextmanager
def mosquitto(program, folder, *settings):
    """Yields its port. Its log is `folder/mosquitto.log`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log, passwords = folder / "mosquitto.log", folder / "passwords"
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, USER, PASSWORD], check=True)
    lines = [f"listener {port} 127.0.0.1", f"password_file {passwords}", f"log_dest file {log}"]
    (folder / "conf").write_text("\n".join([*lines, "user root", *settings, ""]))
    log.touch()
    starts = log.read_text().count(" running")
    with subprocess.Popen([program, "-c", folder / "conf"], stderr=subprocess.DEVNULL) as broker:
        try:
            while log.read_text().count(" running") == starts:
                assert broker.poll() is None, log.read_text()
                time.sleep(0.01)
            yield port
        finally:
            broker.terminate()


def whole(*paths):
    return concatenated(list(open_source([Path(path) for path in paths]).batches()))


def events_by_address(batch):
    """For each client, how often it had each kind of event, with its text or a CONNACK's code."""
    found = {}
    for event in batch.events:
        start, kind = event["text_start"], EventKind(event["kind"])
        words = batch.text[start : start + event["text_size"]].tobytes().decode()
        what = int(event["value"]) if kind == EventKind.CONNACK else words
        address = address_text(event["src_high"], event["src_low"])
        found.setdefault(address, Counter())[kind.name, what] += 1
    return found


def guessing_log(start, guesses=60, address="10.0.0.66", per_second=10):
    lines = []
    for number in range(guesses):
        second = start + number // per_second
        lines.append(f"{second}: New connection from {address}:{40000 + number} on port 8883.\n")
        lines.append(f"{second}: Client <unknown> disconnected, not authorised.\n")
    return "".join(lines)
