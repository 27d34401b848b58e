"""Passwords and keys that devices repeat are masked in batches and exports alike."""

import json
import random
import string

import polars as pl
import pytest

import flowwarden
from flowwarden.packets.engine import Engine
from flowwarden.protocols.registry import PROTOCOLS
from flowwarden.records import EventKind
from flowwarden.sources.pcap.capture_source import CaptureSource
from flowwarden.sources.recognise import open_source
from flowwarden.sources.secrets.key_shapes import without_keys
from flowwarden.sources.secrets.masking import Masker, masked
from tests.packets.build import Connection, connect, datagram, ethernet, message, publish, subscribe
from tests.packets.reading import events_of

UUID = "5ec2e7aa-1b2c-4d3e-8f40-a1b2c3d4e5f6"
TOKENS = [UUID, "BBFF-x7Kq2Lm9_k-9Qz8xY7wV", "k9x2.Qp7L!m4Zt8", "9f86d081884c7d65"]
PASSWORDS = [*TOKENS, "Summer2027!", "open sesame now", "x7!k2p"]


def login(number, client_id, user=None, password=None, code=0, at=0.0, will=None):
    client = Connection(client=f"10.0.0.{number + 10}", at=at, client_port=40000 + int(at)).open()
    client.send(connect(client_id, 4, user, password, will))
    return client.reply(message(0x20, bytes([0, code])))


def together(*connections):
    return sorted(packet for each in connections for packet in each.packets)


def everything(reading):
    """All the text that leaves a capture, but for user names."""
    frames = reading.flows, reading.messages.drop("user_name"), reading.segments
    return str([[event["text"] for event in reading.events], *(f.to_dicts() for f in frames)])


@pytest.mark.parametrize(
    ("user", "password"), [(token, None) for token in TOKENS] + [("dev", p) for p in PASSWORDS]
)
def test_a_secret_is_masked_wherever_it_is_repeated(read, user, password):
    secret = password or user
    device = login(1, f"dev-{secret}", user, password, will=(f"gone/{secret}", "1"))
    device.send(publish(f"v1/{secret}/t"), subscribe(f"cmd/{secret.upper()}/#"))
    dashboard = login(2, "dashboard", at=1).reply(publish(f"v1/{secret}/t"))
    reading = read(together(device, dashboard))
    assert secret.lower() not in everything(reading).lower()
    ids = reading.of(EventKind.CONNECT, "text")
    assert ids[0].startswith("dev-token0")
    assert reading.flows["mqtt_client_id"].to_list() == ids
    assert reading.messages["client_id"].unique(maintain_order=True).to_list() == ids
    assert reading.messages.filter(type="PUBLISH")["topic"].to_list() == reading.topics
    assert reading.topics[0] == reading.topics[1]
    assert reading.messages["user_name"][0] == user


def test_ids_stay_distinct_and_stable_and_passwords_are_wiped(read):
    fleet = [login(n, UUID[:-1] + str(n), UUID[:-1] + str(n), "never shown") for n in range(9)]
    reading = read(together(*fleet))
    assert len(set(ids := reading.of(EventKind.CONNECT, "text"))) == 9
    assert read(fleet[-1]).of(EventKind.CONNECT, "text")[0] in ids
    assert all(b"never shown" not in batch.text.tobytes() for batch in reading.batches)


@pytest.mark.parametrize("word", ["sensor", "password", "temperature", "pump1", "esp32"])
def test_a_short_plain_word_is_never_masked(read, word):
    reading = read(login(1, word, word, word).send(publish(f"a/{word}")))
    assert "token0" not in everything(reading)


@pytest.mark.parametrize(
    ("name", "code"), [("boiler-room-07", 0), (UUID, 5), ("x7Kq2Lm9Qz8xY7", 5)]
)
def test_a_guessers_logins_mask_no_other_devices_text(read, name, code):
    reading = read(together(login(1, "guesser", name, name, code), login(2, name, at=1)))
    assert reading.of(EventKind.CONNECT, "text") == ["guesser", name]
    assert reading.messages["client_id"][-1] == name


def test_a_password_cannot_hide_a_wide_subscription(read):
    for wish in ("$SYS/#", "+/+/+/#"):
        reading = read(login(1, "spy", "spy", wish).send(subscribe(wish)))
        assert reading.of(EventKind.SUBSCRIBE, "text") == [wish]


def test_a_key_is_masked_though_no_login_was_seen(read):
    topics = ["channels/1234/publish/XK3J9QW2LM5ZP8RT", f"dev/{UUID}/t"]
    request = b"\x40\x02\0\1\xb3api\x0d\x02Zq7Kx2Lm9Pw4Rt8\x01t"
    coap = (1.0, ethernet(datagram(ports=(40001, 5683), payload=request)))
    reading = read([*Connection().send(*map(publish, topics)).packets, coap])
    texts = [*reading.topics, *reading.of(EventKind.OPERATION, "text")]
    assert [text[: text.index("token0")] for text in texts] == [
        "channels/1234/publish/",
        "dev/",
        "/api/",
    ]
    assert reading.topics[1:] == read(login(1, "a", UUID).send(publish(topics[1]))).topics


def test_neither_batch_sizes_nor_a_restart_change_the_result(write):
    chance, clients = random.Random(1), []
    for number in range(60):
        secret, code = chance.choice(PASSWORDS), chance.choice([0, 5])
        client = login(number % 7, secret, "dev", secret, code, number * 2)
        clients.append(client.wait(1).send(publish(f"a/{chance.choice(PASSWORDS)}")))
    path = write(together(*clients))

    def unmasked(rows):
        engine = Engine(PROTOCOLS, batch_rows=rows)
        for chunk in CaptureSource(path).chunks():
            yield from engine.feed(*chunk)
        yield from engine.finish()

    def restarting():
        saved = "[]"
        for batch in unmasked(20):
            yield (masker := Masker(json.loads(saved))).mask(batch)
            saved = json.dumps(masker.saved())
            assert "sesame" not in saved

    whole = events_of(masked(unmasked(10_000)))
    assert 30 < sum("token0" in event["text"] for event in whole) < 115
    assert events_of(masked(unmasked(1))) == whole
    assert events_of(restarting()) == whole


def test_a_log_is_masked_as_the_capture_is(read, tmp_path):
    ends = {"src_ip": "10.0.0.11", "src_port": 40000, "dest_ip": "10.0.0.1", "dest_port": 1883}
    record = {
        "timestamp": "2027-01-01T00:00:00.0+0000",
        "event_type": "mqtt",
        "proto": "TCP",
        **ends,
    }
    messages = [
        {"connect": {"client_id": UUID, "username": UUID}},
        {"publish": {"topic": f"a/{UUID}"}},
    ]
    log = tmp_path / "eve.json"
    log.write_text("".join(json.dumps(record | {"mqtt": each}) + "\n" for each in messages))
    captured = read(login(1, UUID, UUID).send(publish(f"a/{UUID}")))
    texts = [event["text"] for event in events_of(open_source(log).batches())]
    assert texts == [event["text"] for event in captured.events if event["text"]]
    exported = flowwarden.read_mqtt(log).select(pl.exclude("user_name"))
    assert UUID not in str(exported.to_dicts())


def test_random_keys_are_told_from_names():
    chance = random.Random(1)
    for letters in (string.ascii_letters, string.ascii_uppercase, string.ascii_lowercase):
        keys = ["".join(chance.choices(letters + string.digits, k=20)).encode() for _ in range(300)]
        assert sum(without_keys(key) != key for key in keys) > 290
    names = (
        b"shellyplus1pm-a8032ab12345/zigbee2mqtt/0x00158d0001a2b3c4/Building3Floor2Room14/"
        b"AHU01_VAV12_ZN101_TMP01/Heizungsvorlauftemperatur/HVACSupplyFanSpeed/89014103211118510720"
    )
    assert without_keys(names) == names
