"""A reading belongs to its publisher, its metric's name, and its register's type."""

import struct

import numpy as np
import pytest

from flowwarden.learning.model_file import model_from_bytes
from flowwarden.packing import Packed
from flowwarden.readings.judging.message_judge import ReadingJudge, ReadingLearner
from flowwarden.records import EVENT, Application, Batch, EventKind, address_halves
from tests.readings.messages import START, batch_of, incidents, learned

LEVELS = {
    ("10.0.0.1", "a"): 10,
    ("10.0.0.1", "b"): 20,
    ("10.0.0.2", "c"): 15,
    ("10.0.0.2", "d"): 30,
}
TOKEN = "tok3n-that-is-secret"


def shared_topic(start, end, forged=range(0), levels=LEVELS, port=1000, connects=True):
    """Each five minutes. Client `a` forges a value that others on the topic often send."""
    random = np.random.default_rng(start)
    messages = [(300 * start, address, client, "") for address, client in levels] * connects
    for row in range(start, end):
        for (address, client), level in levels.items():
            value = random.normal(15 if client == "a" and row in forged else level, 0.2)
            messages.append((300 * row + 1, address, "IoT", round(value, 2)))
    batch = batch_of(messages)
    batch.events["src_port"] = port + np.arange(len(messages)) % len(levels)
    batch.events["kind"][: len(levels) * connects] = EventKind.CONNECT
    return batch


def model_of(*batches):
    learner = ReadingLearner()
    for batch in batches:
        learner.feed(batch)
        saved = learner.pack().to_bytes()
    restored = ReadingLearner()
    restored.restore(Packed.from_bytes(saved))
    assert restored.model().names == learner.model().names
    return model_from_bytes(learner.model().to_bytes(), "model")


def found(model, batch):
    judge = ReadingJudge(model)
    return [each for each in judge.feed(batch) + judge.finish() if each.status == "closed"]


@pytest.fixture(scope="module")
def model():
    return model_of(shared_topic(0, 288))


@pytest.mark.parametrize("connections", [{"port": 2000}, {"connects": False}])
def test_a_forgery_within_the_topics_range_names_its_client(model, connections):
    assert found(model, shared_topic(300, 500, **connections)) == []
    (incident,) = found(model, shared_topic(300, 500, range(400, 420), **connections))
    assert (incident.sources, incident.targets) == (["10.0.0.1"], ["IoT [10.0.0.1] [client a]"])
    assert incident.severity != "low" and 'mqtt.topic=="IoT"' in incident.filter


def test_an_unknown_publisher_is_judged_by_the_range_of_all(model):
    assert found(model, shared_topic(300, 500, port=2000, connects=False)) == []
    assert found(model, shared_topic(300, 500, levels={("10.0.0.9", "x"): 29})) == []
    (incident,) = found(model, shared_topic(300, 500, levels={("10.0.0.9", "x"): 90}))
    assert incident.sources == ["10.0.0.9"]


def test_the_parts_do_not_depend_on_the_size_of_a_batch(model):
    whole = shared_topic(0, 288)
    parts = np.split(whole.events, range(4, len(whole.events), 8))
    pieces = [Batch(int(e["tick"][-1]) + 1, events=e, text=whole.text) for e in parts]
    assert model_of(*pieces).names == model.names


def test_a_device_that_changes_its_id_and_address_stays_one_sensor():
    sessions = [
        shared_topic(n, n + 30, levels={(f"10.0.0.{n // 30 + 1}", f"id{n}"): 10})
        for n in range(0, 300, 30)
    ]
    assert model_of(*sessions).names == ["IoT"]


def test_a_client_id_that_may_be_a_token_is_not_saved():
    model = model_of(shared_topic(0, 50, levels={("10.0.0.1", TOKEN): 1, ("10.0.0.1", "b"): 9}))
    assert len(model.names) == 3 and TOKEN.encode() not in model.to_bytes()


def sparkplug(start, end, aliases, birth=True, forged=0):
    def payload(metrics):
        return b"".join(b"\x12" + bytes([len(each)]) + each for each in metrics)

    random, levels = np.random.default_rng(start), {"heat": 70, "flow": 5}
    names = [b"\x0a\4" + name.encode() + bytes([0x10, alias]) for name, alias in aliases.items()]
    messages = [(start, "10.0.0.1", "spBv1.0/g/NBIRTH/n", payload(names))] * birth
    for second in range(start, end):
        values = {n: random.normal(levels[n] + forged * (second > end - 20), 0.3) for n in aliases}
        metrics = [
            bytes([0x10, aliases[n], 0x69]) + struct.pack("<d", v) for n, v in values.items()
        ]
        messages.append((second, "10.0.0.1", "spBv1.0/g/NDATA/n", payload(metrics)))
    return messages


def test_aliases_follow_the_latest_birth_even_one_seen_only_in_learning():
    first, second = {"heat": 1, "flow": 2}, {"heat": 2, "flow": 1}
    model = model_from_bytes(learned(sparkplug(0, 200, first)).model().to_bytes(), "model")
    assert model.names == ["spBv1.0/g/NDATA/n#heat", "spBv1.0/g/NDATA/n#flow"]
    assert incidents(model, sparkplug(300, 400, first, False) + sparkplug(400, 500, second)) == []
    for messages in (sparkplug(300, 400, first, False, 9), sparkplug(300, 400, second, True, 9)):
        assert sorted(incidents(model, messages)[0].targets) == sorted(model.names)


def test_what_was_learned_by_alias_is_still_judged_after_a_birth():
    model = learned(sparkplug(0, 200, {"heat": 1}, birth=False)).model()
    (incident,) = incidents(model, sparkplug(300, 400, {"heat": 1}, forged=9))
    assert incident.targets == ["spBv1.0/g/NDATA/n#1"]


def polled(words, start=0, written=False):
    """From (seconds, registers)."""
    events = np.zeros(len(words), EVENT)
    events["tick"] = START + start + np.arange(len(words))
    events["time"], text = (
        events["tick"] * 10**9,
        words.astype(np.float64, order="C").view(np.uint8),
    )
    events["detail_size"], events["detail_start"] = (
        text.shape[1],
        range(0, text.size, text.shape[1]),
    )
    events["kind"], events["application"] = EventKind.POLLED_VALUE, Application.MODBUS
    events["area"], events["from_client"] = 3, written
    events["src_high"], events["src_low"], events["src_port"] = *address_halves("10.0.0.1"), 40000
    events["dst_high"], events["dst_low"], events["dst_port"] = *address_halves("10.0.0.2"), 502
    return Batch(int(events["tick"].max()) + 1, events=events, text=text.ravel())


def noise(mean, deviation, shape=(400, 1), seed=0):
    return np.random.default_rng(seed).normal(mean, deviation, shape)


@pytest.mark.parametrize(("mean", "forged"), [(12, -90), (0, 90), (-50, 90), (50_000, 65_530)])
def test_a_register_may_pass_zero_and_a_forgery_is_given_with_its_sign(mean, forged):
    model = model_of(polled(noise(mean, 3).round() % 65536))
    values = noise(mean, 3, seed=1).round()
    values[100] = mean - 13
    assert found(model, polled(values % 65536, 500)) == []
    values[200:220] = forged
    (incident,) = found(model, polled(values % 65536, 500))
    assert incident.reasons[0].observed == forged and incident.sources == ["10.0.0.2"]
    assert (incident.flows[0]["src_port"], incident.flows[0]["dst_port"]) == (40000, 502)


def test_a_setpoint_of_65535_is_not_minus_one():
    model = model_of(polled(np.full((25, 1), 3), written=True))
    (incident,) = found(model, polled(np.full((5, 1), 65535), 500, written=True))
    assert incident.reasons[0].observed == 65535


@pytest.mark.parametrize(("order", "name"), [(">", "(float)"), ("<", "(float, low word first)")])
def test_two_registers_that_hold_a_float_are_judged_as_one(order, name):
    def words(values):
        return values.astype(f"{order}f4").view(f"{order}u2")

    model = model_of(polled(words(noise(50.1, 0.01, (400, 2)))))
    assert [each.split(" register ")[1] for each in model.names] == [f"0 {name}", f"2 {name}"]
    values = noise(50.1, 0.01, (400, 2), seed=1)
    assert found(model, polled(words(values), 500)) == []
    values[200:220, 1] += 0.12  # too little to change the upper half
    (incident,) = found(model, polled(words(values), 500))
    assert incident.targets == model.names[1:]
    assert incident.reasons[0].observed == pytest.approx(50.22, abs=0.04)
    about_zero = model_of(polled(words(noise(0, 5, (400, 2)))))
    assert about_zero.names == model.names and about_zero.limits["low"].max() < -10


def test_whole_numbers_that_look_like_a_floats_upper_half_stay_apart():
    assert len(model_of(polled(noise(16_500, 40, (400, 2)).round())).names) == 2
