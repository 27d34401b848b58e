"""Fuzzes a registered protocol: `python -m tests.protocols.protocol_fuzzer NAME SECONDS [SEED]`.

NAME may be `all`, which gives each protocol that much CPU time. Conversations come from
`samples.py`, and from the public captures if FLOWWARDEN_DATA is set. They are damaged, split,
repeated, reordered, joined midway and cut short.
"""

import os
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from flowwarden.packets.decode import DECODER, decode_frames
from flowwarden.packets.engine import Engine
from flowwarden.packets.ethertypes import install_ethertypes
from flowwarden.packets.packet import PACKET
from flowwarden.packets.packet_limits import MAX_EARLY_FRAGMENTS
from flowwarden.protocols.registry import PROTOCOLS
from flowwarden.records import TCP
from flowwarden.sources.pcap.capture_source import CaptureSource
from tests.packets import fuzz
from tests.packets.build import Connection, pcap
from tests.packets.reading import activity_of
from tests.packets.test_streams import cut
from tests.protocols.samples import SAMPLES, Conversation, packets_of

_ENDS = ["src_low", "src_port", "dst_low", "dst_port"]
_MESSAGES_AT_ONCE = 12


def conversations(data=None):
    """By the name of their protocol."""
    found = defaultdict(list, {name: list(samples) for name, samples in SAMPLES.items()})
    folders = (
        [data / "captures" / name for name in ("industrial", "more-protocols")] if data else []
    )
    for path in sorted(path for folder in folders for path in folder.glob("*.pcap*")):
        for name, conversation in _conversations_in(path):
            found[name].append(conversation)
    return found


def _conversations_in(path):
    """Those of the capture's first frames."""
    data, frames = next(CaptureSource(path, buffer_bytes=1 << 16).chunks())
    engine, names = Engine(PROTOCOLS), {protocol.number: protocol.name for protocol in PROTOCOLS}
    rows = activity_of([*engine.feed(data, frames), *engine.finish()])
    rows = rows[np.isin(rows["application"], list(names))]
    flows = {}
    for *ends, transport, number in rows[[*_ENDS, "protocol", "application"]].tolist():
        flows[tuple(ends)] = names[number], Conversation(transport, (ends[1], ends[3]), [])
    packets = np.zeros(2 * len(frames) + MAX_EARLY_FRAGMENTS, PACKET)
    decoders = np.zeros(1, DECODER)
    install_ethertypes(decoders[0]["ethertypes"], PROTOCOLS)
    for packet in packets[: decode_frames(decoders, data, frames, packets)]:
        a, a_port, b, b_port = (int(packet["ends"][name]) % 2**64 for name in _ENDS)
        payload = data[packet["payload_at"] :][: packet["payload_seen"]].tobytes()
        for side, ends in enumerate([(a, a_port, b, b_port), (b, b_port, a, a_port)]):
            if ends in flows and payload:
                flows[ends][1].messages.append((side, payload))
    return [(name, conversation) for name, conversation in flows.values() if conversation.messages]


def _damaged(chance, message):
    """Mostly of the same size, so that its framing holds and it is read."""
    changed = fuzz.mutated(chance, message) if chance.random() < 0.5 else message
    if chance.random() < 0.7:
        changed = changed[: len(message)] + message[len(changed) :]
    return changed


def _session(chance, conversation, client):
    transport, (client_port, port), messages = conversation
    start = chance.choice([0, chance.randrange(len(messages))])
    chosen = messages[:1] * (start > 0) + messages[start : start + _MESSAGES_AT_ONCE]
    chosen = [(side ^ (chance.random() < 0.05), _damaged(chance, data)) for side, data in chosen]
    if transport != TCP:
        return packets_of(conversation._replace(messages=chosen), client)
    connection = Connection(port, client=client, client_port=client_port).open()
    for side, data in chosen:
        connection.seq[side] += chance.choice([0] * 40 + [-9, 3, 2**31])
        connection.send(*cut(data, chance.choice([len(data) // 3 + 1, 9999, 9999])), side=side)
    sent = connection.packets
    for _ in range(chance.choice([0, 0, 2])):
        sent.insert(chance.randrange(len(sent)), sent.pop(chance.randrange(len(sent))))
    return sent[chance.choice([0, 0, 0, 3, 6]) :]


def damaged_capture(samples, chance, snap=None):
    snap = snap or chance.choice([9999, 9999, chance.randrange(43, 120)])
    sent = [
        packet
        for number in range(100)
        for packet in _session(chance, chance.choice(samples), f"10.0.0.{number + 1}")
    ]
    return pcap(sent, snap=snap)


def main(name, *arguments):
    data = os.environ.get("FLOWWARDEN_DATA")
    found = conversations(data and Path(data))
    for each in [protocol.name for protocol in PROTOCOLS] if name == "all" else [name]:
        if not found[each]:
            sys.exit(f"{each}: no conversation to start from; add one, or set FLOWWARDEN_DATA")
        fuzz.run(each, partial(damaged_capture, found[each]), *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
