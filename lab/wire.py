"""MQTT 3.1.1 messages and TCP segments as bytes, for what a library would not send."""

import socket
import struct


def message(first_byte: int, body: bytes) -> bytes:
    length, size = b"", len(body)
    while size > 0x7F:
        length += bytes([size & 0x7F | 0x80])
        size >>= 7
    return bytes([first_byte]) + length + bytes([size]) + body


def _text(text: str | bytes) -> bytes:
    data = text.encode() if isinstance(text, str) else text
    return struct.pack("!H", len(data)) + data


def connect(client_id: str, user: str, password: str, keep_alive: int = 60) -> bytes:
    header = _text("MQTT") + struct.pack("!BBH", 4, 0xC2, keep_alive)
    return message(0x10, header + _text(client_id) + _text(user) + _text(password))


def publish(topic: str | bytes, body: bytes) -> bytes:
    return message(0x30, _text(topic) + body)


def subscribe(topic_filter: str) -> bytes:
    return message(0x82, b"\0\1" + _text(topic_filter) + b"\0")


MALFORMED = (
    message(0x36, _text("plant/x") + b"\0\1" + b"1"),  # QoS 3
    b"\x30\xff\xff\xff\xff\x7f",  # a length of five bytes
    publish("plant/#", b"1"),  # a wildcard in a topic name
    publish(b"plant/\xff\xfe", b"1"),  # not UTF-8
    message(0x30, b"\x40\x00plant"),  # a topic longer than its message
    message(0x80, b"\0\1" + _text("plant/x") + b"\0"),  # SUBSCRIBE with the wrong flags
    message(0x82, b"\0\1"),  # SUBSCRIBE to nothing
    message(0x00, b"\0\0"),  # a reserved type
)


def syn(source: tuple[str, int], target: tuple[str, int], sequence: int) -> bytes:
    """An IPv4 packet for a raw socket; the kernel fills in the IP length and checksum."""
    addresses = socket.inet_aton(source[0]) + socket.inet_aton(target[0])
    tcp = struct.pack("!HHIIBBH", source[1], target[1], sequence, 0, 5 << 4, 0x02, 1024)
    total = sum(struct.unpack("!14H", addresses + struct.pack("!HH", 6, 20) + tcp))
    checksum = ~(total % 0xFFFF) & 0xFFFF
    ip = struct.pack("!BBHHHBBH", 0x45, 0, 0, 0, 0, 64, 6, 0) + addresses
    return ip + tcp + struct.pack("!HH", checksum, 0)
