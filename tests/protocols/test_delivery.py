"""However a conversation is cut, reordered, repeated or fragmented, its events are the same.

Every registered protocol is tried, with its conversations in samples.py.
"""

import random
import struct
from itertools import groupby, pairwise

import pytest

from flowwarden.protocols.registry import PROTOCOLS
from flowwarden.records import TCP, UDP, EventKind
from tests.packets import build
from tests.protocols.samples import SAMPLES, packets_of

_OVER_IP = {
    protocol.name: conversations
    for protocol in PROTOCOLS
    if (conversations := [c for c in SAMPLES.get(protocol.name, ()) if c.transport in (TCP, UDP)])
}
_IP_AT, _PAYLOAD_AT = 14, 34


def pieces(chance, size, step=1):
    """At most ten spans that cover so many bytes. The first is often tiny."""
    inner = range(step, size, step)
    cuts = {
        *chance.sample(inner, min(len(inner), chance.randrange(9))),
        *inner[: chance.randrange(2)],
    }
    return list(pairwise([0, *sorted(cuts), size]))


def fragments(chance, frame, number):
    header, payload = frame[_IP_AT:_PAYLOAD_AT], frame[_PAYLOAD_AT:]
    parts = []
    for start, end in pieces(chance, len(payload), 8):
        fields = struct.pack(
            "!3H", 20 + end - start, number, start // 8 | 0x2000 * (end < len(payload))
        )
        parts.append(build.ethernet(header[:2] + fields + header[8:] + payload[start:end]))
    return chance.sample(parts, len(parts))


def stray_syn(chance, connection):
    seq = connection.seq[0]
    connection.seq[0] += chance.choice([-1, 0, 7, -5000, 5000, 10**9])
    connection.segment(0, build.SYN).seq[0] = seq


def scrambled_stream(chance, conversation, client):
    """Each turn's bytes are cut anew, overlap, come in any order, and some come twice.

    SYNs that the server ignores come between them.
    """
    client_port, port = conversation.ports
    connection = build.Connection(port, client=client, client_port=client_port).open()
    for side, turn in groupby(conversation.messages, lambda message: message[0]):
        data, first = b"".join(payload for _, payload in turn), connection.seq[side]
        spans = [(max(a - chance.choice([0, 0, 5]), 0), b) for a, b in pieces(chance, len(data))]
        spans += chance.sample(spans, chance.randrange(len(spans) + 1))
        if chance.random() < 0.7:
            chance.shuffle(spans)
        for start, end in spans:
            if chance.random() < 0.15:
                stray_syn(chance, connection)
            connection.seq[side] = first + start
            connection.send(data[start:end], side=side)
        connection.seq[side] = first + len(data)
    return connection.packets


def scrambled(chance, conversation, client):
    if conversation.transport == TCP:
        packets = scrambled_stream(chance, conversation, client)
    else:
        packets = packets_of(conversation, client)
    frames = []
    for number, (_, frame) in enumerate(packets):
        has_payload = conversation.transport == UDP or number > 2
        frames += (
            fragments(chance, frame, number) if has_payload and chance.random() < 0.4 else [frame]
        )
    return frames


def events(read, frames):
    found = read([(0, frame) for frame in frames], bodies=True).events
    return [{k: v for k, v in event.items() if k not in ("tick", "time")} for event in found]


def is_sound(read, conversation):
    """After a malformed message, where reading resumes depends on the segments."""
    return EventKind.VIOLATION not in [
        event["kind"] for event in read(packets_of(conversation)).events
    ]


@pytest.mark.parametrize("name", _OVER_IP)
def test_delivery_changes_no_event(read, name):
    chance, sound = random.Random(name), [each for each in _OVER_IP[name] if is_sound(read, each)]
    assert sound
    runs = [(each, f"10.1.{n}.{turn + 1}") for n, each in enumerate(sound) for turn in range(25)]
    plain = events(read, [frame for run in runs for _, frame in packets_of(*run)])
    found = events(read, [frame for run in runs for frame in scrambled(chance, *run)])
    for expected, event in zip(plain, found, strict=False):
        assert event == expected
    assert len(found) == len(plain)
