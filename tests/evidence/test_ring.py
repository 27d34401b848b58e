"""The ring is bounded, and a flood costs neither quiet nor old packets."""

import tempfile
from ipaddress import ip_address

import numpy as np

from flowwarden.evidence import incident_packets
from flowwarden.evidence.incident_packets import Gathering, Selector, gather
from flowwarden.evidence.packet_intake import address_key
from flowwarden.evidence.packet_ring import PacketRing
from flowwarden.records import address_halves
from flowwarden.text import SECOND
from tests.evidence.evidence_samples import SCANNER, VICTIM, everything, filled
from tests.packets.build import START, SYN, Connection, datagram, ethernet, ip, pcap, tcp


def gathered(ring, source, target=None, start=0):
    keys = [(address_key(*address_halves(a)),) if a else () for a in (source, target)]
    gathering = Gathering(Selector(*keys, (START + start) * SECOND, 1 << 62))
    gather(ring.blocks()[0], [gathering])
    return gathering.result().packets, gathering.is_sampled


def busy_site(seconds):
    frames = [ethernet(datagram(f"10.0.1.{n}", VICTIM)) for n in range(20)]
    return [(step / 10, frame) for step in range(10 * seconds) for frame in frames]


def test_floods_are_sampled_and_the_quiet_traffic_beside_them_is_not():
    first, packets = int(ip_address("20.0.0.0")), []
    for n in range(30_000):
        for source in (SCANNER, str(ip_address(first + n))):
            packets.append((n / 1000, ethernet(ip(source, VICTIM, 6, tcp(4000, 1883, SYN)))))
    quiet = Connection(at=0, client="10.0.0.7", server=VICTIM).login().wait(20).close().packets
    ring = filled(pcap(sorted(quiet + packets, key=lambda packet: packet[0])))
    assert sum(map(len, ring)) < 4000
    flood, is_sampled = gathered(ring, SCANNER, VICTIM)
    assert is_sampled
    assert flood["time"][-1] > (START + 29) * SECOND
    kept, is_sampled = gathered(ring, "10.0.0.7", VICTIM)
    assert (len(kept), is_sampled) == (len(quiet), False)


def test_a_beacons_first_calls_outlast_the_rest_of_a_full_ring():
    calls = [Connection(443, at=60 * n, client="10.0.0.7").open().packets for n in range(15)]
    packets = sorted(busy_site(900) + [p for call in calls for p in call], key=lambda p: p[0])
    ring = filled(pcap(packets), PacketRing(4e6, keeps_whole=False))
    assert sum(block.size for block in ring.blocks()[0]) < 4e6
    assert len(gathered(ring, "10.0.1.3")[0]) < 9000 / 4
    assert len(gathered(ring, "10.0.0.7")[0]) == 3 * len(calls)


def test_packets_that_are_read_ahead_of_the_judge_push_out_none_that_it_may_need():
    capture, ring = pcap(busy_site(200)), PacketRing(4e6, keeps_whole=False)
    assert len(gathered(filled(capture, PacketRing(4e6, False)), "10.0.1.3")[0]) < 2000
    ring.judged_until = (START + 50) * SECOND
    assert len(gathered(filled(capture, ring), "10.0.1.3")[0]) == 2000


def test_a_spool_gives_what_memory_does_and_stays_within_its_size():
    capture = pcap(busy_site(300))
    with tempfile.TemporaryFile() as spool:
        spooled = filled(capture, PacketRing(1e9, False, spool))
        assert everything(spooled) == everything(filled(capture))
    with tempfile.TemporaryFile() as spool:
        times = np.concatenate(
            [s.packets["time"] for s in filled(capture, PacketRing(6e6, False, spool))]
        )
        assert spool.seek(0, 2) < 6e6 + 3e6
        assert np.isin((START + np.arange(260, 300)) * SECOND, times).all()


def test_a_long_incident_keeps_its_start_whole_and_some_of_every_minute():
    packets, is_sampled = gathered(filled(pcap(busy_site(600))), VICTIM, start=20)
    seconds = packets["time"] / SECOND - START
    assert (len(packets), is_sampled) == (incident_packets.MAX_PACKETS, True)
    assert (np.diff(seconds) >= 0).all()
    assert ((seconds >= 20) & (seconds < 24)).sum() == 4 * 200
    assert set(seconds // 60) == set(range(10))
