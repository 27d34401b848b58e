"""The packet ring, on a veth pair in a namespace of its own."""

import json
import socket
import time
from threading import Event

import dpkt
import numpy as np
import pytest

from flowwarden.errors import InputError
from flowwarden.live import live_inputs
from flowwarden.sources.interface import ring
from flowwarden.sources.interface.interface_source import InterfaceSource
from flowwarden.store.database import open_store
from flowwarden.store.outbox import enqueue, resume_delivery
from lab.network import SWITCH
from lab.receivers import WebhookReceiver, wait_for
from lab.watching import Watch, add_veth_pair, link, stored, webhook_settings
from tests.evidence.evidence_samples import SECRET, packets_in, port_scan
from tests.store.samples import incident


def frame(port=53, vlan=None, size=100):
    datagram = dpkt.udp.UDP(sport=40000, dport=port, ulen=size - 20, data=bytes(size - 28))
    packet = dpkt.ip.IP(src=b"\xc6\x12\0\1", dst=b"\xc6\x12\0\2", p=17, data=datagram)
    tag = b"\x81\x00" + vlan.to_bytes(2) if vlan else b""
    return b"\2" * 12 + tag + b"\x08\x00" + bytes(packet)


def send(frames, interface="send"):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sender:
        sender.bind((interface, 0))
        for each in frames:
            sender.send(each)


def captured(network, frames, interface="watch", capture_filter=None):
    """The source, and its rows. All the frames are sent while it does not read."""

    def run():
        stop = Event()
        source = InterfaceSource(ring.Ring(interface, capture_filter), stop)
        batches = source.batches()
        next(batches)
        send(frames, "lo" if interface == "lo" else "send")
        stop.set()
        return source, np.concatenate([batch.activity for batch in batches])

    return network.call(SWITCH, run).result()


def test_every_packet_arrives_with_its_size_and_time(wire):
    began = time.time_ns()
    source, rows = captured(wire, [frame(size=1000)] * 5000)
    assert (source.summary.read, source.dropped) == (5000, 0)
    assert (rows["src_packets"].sum(), rows["src_bytes"].sum()) == (5000, 5_000_000)
    assert began < rows["first"].min() < rows["last"].max() < time.time_ns()


def test_vlans_stay_apart_although_the_kernel_strips_their_tags(wire):
    source, _ = captured(wire, [frame(vlan=vlan) for vlan in (None, 10, 20, 10)])
    assert source.engine.counters["flows"] == 3


def test_loopback_shows_each_packet_once(wire):
    link(wire, SWITCH, "set", "lo", "up")
    assert captured(wire, [frame()] * 7, "lo")[0].summary.read == 7


@pytest.mark.parametrize(("expression", "ports"), [("not port 53", {2, 3}), ("vlan 10", {3})])
def test_a_filter_keeps_what_tcpdump_would(wire, expression, ports):
    _, rows = captured(wire, [frame(53), frame(2), frame(3, vlan=10)], "watch", expression)
    assert set(rows["dst_port"].tolist()) == ports


def test_a_mistake_in_a_filter_is_named(wire):
    with pytest.raises(InputError, match=r"--filter: .*syntax error"):
        wire.call(SWITCH, ring.Ring, "watch", "port 22 or or").result()


def test_what_a_full_ring_drops_is_counted(wire):
    source, _ = captured(wire, [frame(size=1400)] * 60_000)
    assert source.dropped > 0
    assert source.summary.read + source.dropped == 60_000


def test_a_judge_that_stalls_costs_counted_packets_and_no_memory(wire, monkeypatch):
    weighed = []

    def too_large(batch):
        weighed.append(batch)
        return live_inputs.MAX_WAITING_BYTES + 1

    monkeypatch.setattr(live_inputs, "memory_of", too_large)

    def run():
        watched = live_inputs.opener_of("watch", None)(
            live_inputs.Request("watch", stop := Event())
        )
        next(watched.batches)
        wait_for(lambda: len(weighed) == 2)  # One is taken, and one fills the queue.
        send([frame(size=1400)] * (sent := 60_000))
        stop.set()
        return watched, sent, sum(batch.activity["src_packets"].sum() for batch in watched.batches)

    watched, sent, judged = wire.call(SWITCH, run).result()
    dropped = watched.vitals().dropped
    assert 0 < dropped == sent - judged
    assert f"The kernel dropped {dropped:,}." in watched.source.summary.lines()


def test_a_missing_right_is_explained(wire, program, tmp_path):
    powerless = wire.command(SWITCH, program("setpriv"), "--bounding-set", "-net_raw")
    with Watch("watch", tmp_path, under=powerless) as watch:
        assert "needs the right CAP_NET_RAW" in watch.ends(None, status=2).notices


def test_an_interface_that_goes_down_or_away_is_watched_again(wire, program, tmp_path):
    only_raw = wire.command(SWITCH, program("setpriv"), "--bounding-set", "-all,+net_raw")
    (tmp_path / "outputs.toml").write_text('[[file]]\npath = "alerts"')
    with Watch("watch", tmp_path, "--config", tmp_path / "outputs.toml", under=only_raw) as watch:
        watch.says("Watching")
        link(wire, SWITCH, "set", "dev", "watch", "down")
        watch.says("Blind: watch is down.")
        link(wire, SWITCH, "set", "dev", "watch", "up")
        watch.says("Watching watch again.")
        wire.call(SWITCH, send, [frame()] * 3).result()
        link(wire, SWITCH, "delete", "dev", "watch")
        watch.says("Blind: watch has disappeared.")
        add_veth_pair(wire)
        wait_for(lambda: watch.notices.count("watch again.") == 2)
        wire.call(SWITCH, send, [frame()] * 4).result()
        assert "Read 7 packets" in watch.ends().notices
    assert stored(tmp_path, "SELECT cause FROM notices WHERE until > since") == ["down", "down"]
    alerts = map(json.loads, (tmp_path / "alerts").read_text().splitlines())
    assert [alert["status"] for alert in alerts if alert["kind"] == "blind"] == [
        "open",
        "closed",
    ] * 2


def test_a_burst_of_our_own_alerts_raises_no_incident(wire, tmp_path):
    link(wire, SWITCH, "set", "lo", "up")
    store = open_store(tmp_path, create=True)
    resume_delivery(store, "webhook")
    with store.transaction():
        for number in range(1000):
            enqueue(store, incident(str(number)), news=True)
    store.close()
    ready = Event()
    with wire.call(SWITCH, WebhookReceiver, 0, lambda _: ready.wait() and 200).result() as receiver:
        options = webhook_settings(tmp_path, receiver.url)
        with Watch("lo", tmp_path, *options, under=wire.command(SWITCH)) as watch:
            watch.says("Watching")
            ready.set()
            wait_for(lambda: len(receiver.bodies) >= 1000)
            assert watch.ends().revisions == []
    assert stored(tmp_path, "SELECT value ->> 'read' FROM facts WHERE name = 'health'")[0] > 5000


def test_an_incidents_packets_are_kept_with_their_vlan(wire, tmp_path):
    probes = [probe[:12] + b"\x81\0\0\x07" + probe[12:] for _, probe in port_scan(0)]
    with Watch("watch", tmp_path, under=wire.command(SWITCH)) as watch:
        watch.says("Watching")
        wire.call(SWITCH, send, probes).result()
        id = wait_for(lambda: watch.revisions)[0]["id"]
        watch.ends()
    kept = [frame for _, frame in packets_in(tmp_path / "evidence" / f"{id}.pcapng")]
    assert kept == [probe.removesuffix(SECRET) for probe in probes]
