import numpy as np
import pytest

from flowwarden.drills import overlay
from flowwarden.drills.recorded_attacks import ATTACKS, FOLDER, LONGEST, AttackHosts
from flowwarden.records import OPENED, TCP, EventKind, address_text
from flowwarden.sources.pcap.capture_source import CaptureSource
from flowwarden.text import SECOND


def recording(name):
    return overlay.merged(CaptureSource([FOLDER / f"{name}.pcap.zst"]).batches())


def texts(batch, kind):
    events = batch.events[batch.events["kind"] == kind]
    spans = events[["text_start", "text_size"]].tolist()
    return [batch.text[start : start + size].tobytes() for start, size in spans]


def pairs(rows):
    ends = rows[["src_high", "src_low", "dst_high", "dst_low"]].tolist()
    return {(address_text(*end[:2]), address_text(*end[2:])) for end in ends}


def test_merging_keeps_each_event_its_text_and_the_order_of_ticks():
    one = overlay.starting_at(recording("connect-flood"), 1000)
    other = overlay.starting_at(recording("malformed"), 995)
    both = overlay.merged([one, other])
    ids = texts(one, EventKind.CONNECT) + texts(other, EventKind.CONNECT)
    assert sorted(texts(both, EventKind.CONNECT)) == sorted(ids) and b"fuzz-7" in ids
    assert (np.diff(both.activity["tick"]) >= 0).all() and (np.diff(both.events["tick"]) >= 0).all()
    assert overlay.span(both) == (995, both.watermark)


def test_two_addresses_can_change_places_and_the_original_is_untouched():
    batch = recording("brute-force")
    swapped = overlay.readdressed(batch, {"10.3.0.66": "10.3.0.10", "10.3.0.10": "10.3.0.66"})
    messages = swapped.events[swapped.events["kind"] != EventKind.FRAME_SOURCE]
    assert pairs(messages) == {("10.3.0.10", "10.3.0.66")}
    assert pairs(batch.activity[batch.activity["protocol"] == TCP]) == {("10.3.0.66", "10.3.0.10")}


def test_slowing_spreads_the_flows_and_changes_none():
    batch = recording("brute-force")  # 300 logins in a minute
    slow = overlay.slowed(batch, 10)
    opened = slow.activity[
        (slow.activity["marks"] & OPENED > 0) & (slow.activity["protocol"] == TCP)
    ]
    assert len(opened) == 300
    assert np.median(np.diff(np.sort(opened["first"]))) / SECOND == pytest.approx(2, abs=0.3)
    assert (slow.activity["first"] // SECOND <= slow.activity["tick"]).all()
    assert sorted(slow.activity["age"]) == sorted(batch.activity["age"])


def test_thinning_keeps_the_session_and_a_share_of_its_messages():
    thin = overlay.thinned(recording("publish-flood"), 100)  # 5,000 messages
    assert len(texts(thin, EventKind.PUBLISH)) == 50
    assert texts(thin, EventKind.CONNECT) == [b"bulk"]


@pytest.mark.parametrize("device", ["192.168.7.5", "fd00::1:5"])
def test_a_sweep_covers_the_neighbours_of_its_new_sender(device):
    moves = overlay.neighbours("10.3.0.66", device)
    assert moves["10.3.0.66"] == device and len(set(moves.values())) == 256
    assert moves["10.3.0.7"] == device[:-1] + "7"


@pytest.mark.parametrize("attack", ATTACKS, ids=lambda attack: attack.name)
def test_no_address_of_the_lab_is_left_in_a_played_attack(attack):
    played = attack.played(
        attack.dilutions[-1], AttackHosts("192.168.0.5", "192.168.0.6", 1884, "x"), 500
    )
    first, end = overlay.span(played)
    assert first == 500 and end <= 500 + LONGEST
    addresses = {address for pair in pairs(played.activity) for address in pair}
    assert not [address for address in addresses if address.startswith("10.3.")]
