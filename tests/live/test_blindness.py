from flowwarden.live.blindness import Blindness, Vitals
from flowwarden.records import OPENED, TCP
from tests.store.samples import NOON, batch


def test_a_dead_mirror_port_is_noticed_and_a_sleepy_site_is_not_nagged():
    eyes = Blindness("eth1", 0, now=0)
    assert eyes.causes(Vitals(read=5), 1) == eyes.causes(Vitals(read=5), 60) == {}
    assert "Nothing has come from eth1 for 70 seconds" in eyes.causes(Vitals(5), 71)["silent"]
    assert eyes.causes(Vitals(read=6), 101) == eyes.causes(Vitals(read=6), 250) == {}
    assert list(eyes.causes(Vitals(read=6), 400)) == ["silent"]


def test_drops_and_a_full_table_count_for_a_minute():
    eyes = Blindness("eth1", 0, now=0)
    assert list(eyes.causes(Vitals(1, dropped=9, evicted=2), 1)) == ["drops", "table-full"]
    assert eyes.causes(Vitals(2, dropped=9, evicted=2), 62) == {}
    assert "dropped 3 packets" in eyes.causes(Vitals(3, dropped=12, evicted=2), 63)["drops"]


def test_a_one_sided_capture_is_told_from_an_unanswered_flood():
    eyes, ticks = Blindness("eth1", 0, now=0), [NOON] * 60
    one_way = {"protocol": TCP, "src_bytes": 400, "dst_packets": 0, "dst_bytes": 0}
    eyes.look_at(batch(ticks, **one_way, marks=OPENED))
    assert eyes.causes(Vitals(1), 1) == {}
    eyes.look_at(batch(ticks, **one_way, marks=0))
    assert list(eyes.causes(Vitals(2), 2)) == ["one-sided"]
    eyes.look_at(batch(ticks, protocol=TCP, src_bytes=400, marks=0))
    assert eyes.causes(Vitals(3), 3) == {}
