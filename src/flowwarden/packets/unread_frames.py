"""Naming the frames that are not read, and telling who sends those of a plant."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.batch_writing import add_packet_event, set_text
from flowwarden.packets.ethertypes import set_mac_ends
from flowwarden.packets.link import LLC
from flowwarden.packets.packet import ARP_FRAME, UNREAD, Bytes, Record, layout
from flowwarden.packets.packet_limits import MAX_UNREAD_SENDERS
from flowwarden.packets.wire import be48, constant
from flowwarden.records import EventKind
from flowwarden.text import SECOND

_OF_A_PLANT = {
    0x88BA: "IEC 61850 sampled values",
    0x8892: "PROFINET RT",
    0x88A4: "EtherCAT",
    0x88AB: "POWERLINK",
    0x88CD: "SERCOS III",
    0x890F: "CC-Link IE",
    LLC + 0x82: "BACnet over Ethernet",
}
_NAMES = _OF_A_PLANT | {
    ARP_FRAME: "ARP",
    0x88B8: "GOOSE",  # These three are skipped by exports of flows.
    0x88CC: "LLDP",
    0x2000: "CDP",
    0x888E: "EAPOL",
    0x88F7: "PTP",
    0x88E3: "MRP",
    0x88FB: "PRP or HSR",
    0x892F: "HSR",
    0x8809: "LACP",
    0x88E1: "HomePlug",
    0x88E5: "MACsec",
    0x8863: "PPPoE discovery",
    0x9000: "loopback test",
    LLC + 0x42: "spanning tree",
    LLC + 0xFE: "OSI",
}
FRAME_NAMES = (*_NAMES.values(), "not IP")
UNREAD_FRAMES = layout(
    counts=("i8", len(FRAME_NAMES)),
    unknown_type="i8",  # the last EtherType met that has no name here
    told=("i8", MAX_UNREAD_SENDERS),  # hashes of a sender, a protocol and a minute
)

_LAYERS, _PLANT_COUNT = np.array(list(_NAMES)), len(_OF_A_PLANT)
_TEXT = constant("".join(_OF_A_PLANT.values()).encode())
_TEXT_STARTS = np.cumsum([0, *map(len, _OF_A_PLANT.values())])
_UNREAD_PROTOCOL = EventKind.UNREAD_PROTOCOL.value
_MINUTE, _LONGEST_802_3 = 60 * SECOND, 1500


@kernel
def note_frame(unread: Record, data: Bytes, frame: Record, cursor: Record, packet: Record) -> bool:
    """Count a frame by name. True, once a minute for a sender, if `packet` now tells of it."""
    index = 0
    while index < len(_LAYERS) and _LAYERS[index] != cursor.unread_layer:
        index += 1
    unread.counts[index] += 1
    if index == len(_LAYERS) and _LONGEST_802_3 < cursor.unread_layer < 1 << 16:
        unread.unknown_type = cursor.unread_layer
    if index >= _PLANT_COUNT or not cursor.sender_at:
        return False
    sender = mix(be48(data, cursor.sender_at), index)
    slot, telling = sender % MAX_UNREAD_SENDERS, mix(sender, frame.time // _MINUTE)
    if unread.told[slot] == telling:
        return False
    unread.told[slot] = telling
    set_mac_ends(data, cursor, packet)
    packet.role, packet.flags = UNREAD, index
    return True


@kernel
def report_frame(engine: Record, packet: Record) -> None:
    event = add_packet_event(engine, packet, _UNREAD_PROTOCOL, packet.ends.src_low)
    start, end = _TEXT_STARTS[packet.flags], _TEXT_STARTS[packet.flags + 1]
    set_text(engine, event, _TEXT, start, end - start)
