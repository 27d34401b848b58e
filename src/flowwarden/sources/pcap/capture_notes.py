"""What an engine skipped or could not see, in the summary's words."""

from collections.abc import Iterator

from flowwarden.packets.engine import Engine, Exporter
from flowwarden.packets.frame_decoder import FrameDecoder
from flowwarden.packets.packet import Skipped
from flowwarden.records import Summary
from flowwarden.sources.pcap.frame_parser import link_name
from flowwarden.text import counted

_REASONS = {
    Skipped.CUT: "cut before their IP addresses",
    Skipped.DAMAGED: "with a damaged header",
    Skipped.UNKNOWN_LINK: "of a link type that cannot be read",
}
_PROTOCOL_NOTES = {
    "encrypted_flows": (
        "connection",
        "TLS was used on a port of {title}, on {}: only sizes and timing could be seen.",
    ),
    "stripped_flows": (
        "{title} connection",
        "Payloads were cut or stripped on {}: the contents could not all be seen.",
    ),
    "gaps": ("place", "{title} bytes were missing from the capture in {}."),
}
_NOTES = {
    "one_sided_flows": ("connection", "Only one direction was captured of {}."),
    "evicted_flows": ("flow", "The flow table overflowed, and let go early of {}."),
    "dropped_events": ("message", "Single packets held more than can be kept: {} went unread."),
    "late_packets": ("packet", "The clock had already passed the second of {}."),
    "clock_jumps": (
        "time",
        "The clock went back, or hours passed without a packet, {}; open flows ended there.",
    ),
}


def describe(engine: FrameDecoder, summary: Summary) -> None:
    """Bring a summary's skipped packets and notes up to date with an engine's counters."""
    skipped = engine.skipped
    counts = engine.not_ip | {words: skipped[reason] for reason, words in _REASONS.items()}
    for words, count in counts.items():
        if count:
            summary.skipped[words] = count
    summary.notes = []
    if isinstance(engine, Engine | Exporter):
        summary.not_understood = list(_not_understood(engine))
        summary.notes = [*summary.not_understood, *_notes(engine)]
    if engine.unknown_ethertype:
        kind = f"EtherType 0x{engine.unknown_ethertype:04x}"
        summary.notes.append(f"The capture has frames of {kind}, which is not read.")
    if engine.incomplete_datagrams:
        datagrams = counted(engine.incomplete_datagrams, "datagram")
        summary.notes.append(f"IP fragments were missing from {datagrams}.")
    if skipped[Skipped.UNKNOWN_LINK]:
        link = link_name(engine.unknown_link)
        summary.notes.append(f"The capture has {link}, which is not read.")


def _not_understood(engine: Engine | Exporter) -> Iterator[str]:
    for protocol, count in engine.counts_by_protocol("unread_messages"):
        if count:
            title = protocol.title or protocol.name.upper()
            yield f"{title} connections had {counted(count, 'message')} that could not be read."
    for name, count in sorted(engine.unread_flows.items()):
        yield f"{name} was seen on {counted(count, 'connection')}, but its messages are not read."


def _notes(engine: Engine | Exporter) -> Iterator[str]:
    for name, (noun, sentence) in _PROTOCOL_NOTES.items():
        for protocol, count in engine.counts_by_protocol(name):
            if count and (name != "gaps" or protocol.reports_gaps):
                title = protocol.title or protocol.name.upper()
                yield sentence.format(counted(count, noun.format(title=title)), title=title)
    counters = engine.counters
    for name, (noun, sentence) in _NOTES.items():
        if counters[name]:
            yield sentence.format(counted(counters[name], noun))
