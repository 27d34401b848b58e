"""Mosquitto's log, from the real broker where that can show it."""

import base64
import gzip
import json
import os
import time
import zlib
from datetime import UTC, datetime

import pytest

import flowwarden
from flowwarden.errors import InputError
from flowwarden.records import concatenated
from flowwarden.sources.recognise import open_source, recognise
from tests.logs.brokers import USER, Client, events_by_address, guessing_log, mosquitto, whole
from tests.logs.following import Watch, first_watched
from tests.logs.helpers import T0, clients, marks

# .ci/run names conda-forge's build here, to be tested beside the one on the path.
BUILDS = ["mosquitto", *filter(None, [os.environ.get("SECOND_MOSQUITTO")])]
USUAL = [f"log_type {name}" for name in ("error", "warning", "notice", "information")]
LOG_TYPES = {
    "default": [],
    "subscriptions": [*USUAL, "log_type subscribe", "log_type unsubscribe"],
    "all": ["log_type all"],
}
MALFORMED = ("VIOLATION", "the broker found a packet malformed")


@pytest.fixture(params=BUILDS)
def broker(request, program):
    return program(request.param)


def test_what_each_client_did(broker, tmp_path):
    with mosquitto(broker, tmp_path, "log_type all") as port:
        idle = Client(port, 9)  # It never logs in, and must not be taken for the guesser.
        pump = Client(port, 2).log_in("pump 1").publish("plant/pump").subscribe("orders/#")
        for _ in range(3):
            Client(port, 3).log_in("pump 1", "wrong").leave()
        pump.publish("plant/pump").unsubscribe("orders/#")
        Client(port, 4).log_in("fuzz").break_the_rules()
        Client(port, 5).log_in("pump 1").publish("plant/pump").leave()
    idle.leave(), pump.leave()
    batch = whole(tmp_path / "mosquitto.log")
    login = {("CONNECT", "pump 1"): 1, ("CONNACK", 0): 1}
    assert events_by_address(batch) == {
        "127.0.0.2": login | {("PUBLISH", "plant/pump"): 2, ("SUBSCRIBE", "orders/#"): 1},
        "127.0.0.3": {("CONNACK", 5): 3},
        "127.0.0.4": {("CONNECT", "fuzz"): 1, ("CONNACK", 0): 1, MALFORMED: 1},
        "127.0.0.5": login | {("PUBLISH", "plant/pump"): 1},
    }
    assert marks(batch.activity) == {"opened": 7, "answered": 7, "closed": 7}
    assert set(batch.activity["dst_port"]) == {port}
    first = batch.events[0]
    assert first["value"] == 60
    assert batch.text[first["detail_start"] :][: first["detail_size"]].tobytes() == USER.encode()


PUBLISHED = " (d0, q0, r0, m0, '"
IMITATIONS = [  # a client id, and a topic
    (f"x (p2, c1, k60). {T0}: New client connected from 10.6.6.6:1 as y", "t"),
    ("victim disconnected due to malformed packet", "t"),
    ("victim disconnected due to malformed packet. ", "t"),
    (f"victim{PUBLISHED}secret", "t"),
    ("z", f"t', ... (1 bytes)) {T0}: Received PUBLISH from victim{PUBLISHED}u"),
    ("Client", "victim disconnected due to malformed packet."),
    ("New", "connection from 10.6.6.6:1 on port 1883."),
    ("New client connected from 10.6.6.6:1 as", "y (p2, c1, k60)."),
    ("Received PUBLISH from", f"victim{PUBLISHED}u', ... (1 bytes))"),
    ("New client connected from 10.6.6.6:1 as y (p2, c1, k60, u'" + "a" * 1000, "t"),
    *((f"victim{PUBLISHED}{'a' * n}', ... (1 bytes))", "t") for n in range(920, 926)),
]


@pytest.mark.parametrize("log_types", LOG_TYPES.values(), ids=LOG_TYPES)
def test_no_client_can_forge_an_event(broker, tmp_path, log_types):
    with mosquitto(broker, tmp_path, *log_types) as port:
        victim = Client(port, 2).log_in("victim").subscribe("orders")
        for name, topic in IMITATIONS:
            Client(port, 3).log_in("victim", "wrong").leave()
            forger = Client(port, 3).log_in(name, will="all (QoS 0)")
            forger.publish(topic).subscribe(topic).unsubscribe(topic).leave()
    victim.leave()
    batch = whole(tmp_path / "mosquitto.log")
    assert clients(batch.activity) == {"127.0.0.2", "127.0.0.3"}
    events = events_by_address(batch)
    subscribed = {("SUBSCRIBE", "orders"): 1} if log_types else {}
    assert events["127.0.0.2"] == {("CONNECT", "victim"): 1, ("CONNACK", 0): 1} | subscribed
    if log_types == LOG_TYPES["subscriptions"]:  # Here an id can hide lines, and so is reported.
        assert events["127.0.0.3"][
            "VIOLATION", "its client id imitates the lines of the broker's log"
        ]
    else:
        assert events["127.0.0.3"]["CONNACK", 5] == len(IMITATIONS)


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%dT%H:%M:%S", "%FT%T%z", "%c", "[%d/%m/%Y %I:%M:%S %p]", "%Y%m%d-%H%M%S", "%T", "%s"],
)
def test_any_timestamp_format(program, tmp_path, form, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Kolkata")
    with mosquitto(program("mosquitto"), tmp_path, f"log_timestamp_format {form}") as port:
        Client(port, 2).log_in("12:00:00 pump").leave()
    source = recognise(tmp_path / "mosquitto.log", timezone="Asia/Kolkata").source()
    batch = concatenated(list(source.batches()))
    assert ("CONNECT", "12:00:00 pump") in events_by_address(batch)["127.0.0.2"]
    assert abs(batch.events["tick"][0] - time.time()) < 600


def as_json(**fields):
    return lambda line: json.dumps({key: form.format(line) for key, form in fields.items()})


STAMP = "2023-11-14T22:13:20.123456789Z"
CARRIERS = {
    "syslog": "Nov 14 22:13:20 box mosquitto[812]: {}".format,
    "RFC 5424": "<29>1 2023-11-14T23:13:20.5+01:00 box mosquitto 812 - - {}".format,
    "journalctl -o short-iso": "2023-11-14T22:13:20+0000 box mosquitto[812]: {}".format,
    "journalctl -o json": as_json(
        MESSAGE="{}", __REALTIME_TIMESTAMP=f"{T0}000000", SYSLOG_IDENTIFIER="mosquitto"
    ),
    "Docker's file": as_json(log="{}\n", stream="stderr", time=STAMP),
    "docker compose logs -t": f"broker-1  | {STAMP} {{}}".format,
    "Kubernetes": f"{STAMP} stderr F {{}}".format,
}


@pytest.mark.parametrize("own_time", [f"{T0}: ", ""])
@pytest.mark.parametrize("carry", CARRIERS.values(), ids=CARRIERS)
def test_through_syslog_the_journal_or_a_container(log, carry, own_time):
    messages = [
        "New connection from 2001:db8::5:40000 on port 8883.",
        "New client connected from 2001:db8::5:40000 as pump (p2, c1, k60).",
        "Client x: Client pump disconnected due to protocol error.",
    ]
    path = log(*(carry(own_time + message) + "\n" for message in messages))
    os.utime(path, (T0 + 100, T0 + 100))
    batch = whole(path)
    assert events_by_address(batch) == {"2001:db8::5": {("CONNECT", "pump"): 1, ("CONNACK", 0): 1}}
    assert set(batch.events["tick"]) == {T0}


def test_another_programs_line_is_not_the_brokers(log):
    opens = "New connection from 10.0.0.{}:1 on port 1883.\n"
    sshd, own = "Nov 14 22:13:20 box sshd[7]: ", f"Nov 14 22:13:20 box mosquitto[812]: {T0}: "
    path = log(f"{sshd}1: {opens.format(6)}", own + opens.format(5), sshd + own + opens.format(7))
    assert clients(whole(path).activity) == {"10.0.0.5"}


@pytest.mark.parametrize(
    ("prefix", "cause"), [("", "no time"), ("03/04/2020 10:00:00: ", "day and month are unclear")]
)
def test_times_that_cannot_be_read_are_refused(log, prefix, cause):
    with pytest.raises(InputError, match=cause):
        whole(log(f"{prefix}New connection from 10.0.0.5:1 on port 1883.\n"))


def lines(*messages):
    return [f"{T0 + second}: {message}\n" for second, message in messages]


def test_a_refusal_waits_until_the_others_have_logged_in(log):
    path = log(
        *lines(
            (0, "New connection from 10.0.0.66:1 on port 8883."),
            (0, "New connection from 10.0.0.5:1 on port 8883."),
            (0, "Client <unknown> disconnected, not authorised."),
            (1, "New client connected from 10.0.0.5:1 as pump (p2, c1, k60)."),
        )
    )
    assert events_by_address(whole(path))["10.0.0.66"] == {("CONNACK", 5): 1}


def test_the_endings_of_version_2_1_and_of_broken_tls(log):
    path = log(
        *lines(
            (0, "New client connected from 10.0.0.5:1 as pump (p2, c1, k60)."),
            (0, "New client connected from 10.0.0.6:1 as fuzz (p2, c1, k60)."),
            (0, "New connection from 10.0.0.66:1 on port 8883."),
            (0, "New connection from 10.0.0.7:1 on port 8883."),
            (0, "Client pump [10.0.0.66:1] disconnected: not authorised."),
            (0, "Client fuzz [10.0.0.6:1] disconnected: malformed packet."),
            (0, "OpenSSL Error[0]: error:0A000126:SSL routines::unexpected eof while reading"),
            (0, "Client pump disconnected due to malformed packet."),
        )
    )
    events = events_by_address(whole(path))
    assert events["10.0.0.66"] == {("CONNACK", 5): 1}
    assert [address for address in events if events[address][MALFORMED]] == ["10.0.0.6"]


def test_spaces_at_the_ends_of_lines(log):
    assert len(whole(log(guessing_log(T0).replace("\n", "  \r\n"))).events) == 60


def test_a_log_of_version_1_is_refused(log):
    messages = ["New connection from 10.0.0.5 on port 1883."] * 2 + ["Client x disconnected."]
    with pytest.raises(InputError, match="before Mosquitto 2"):
        whole(log(*lines(*enumerate(messages))))


def test_clients_from_before_the_log_are_named_in_the_summary(log):
    source = open_source(log(*lines((0, "Client pump disconnected due to protocol error."))))
    assert not any(len(batch.events) for batch in source.batches())
    assert "whose login is not in the log" in source.summary.notes[0]


def plant(start):
    logins = (f"New client connected from 10.0.0.{n}:1 as pump-{n} (p2, c1, k60)." for n in (5, 6))
    return [(start, "mosquitto version 2.0.11 starting"), *((start, login) for login in logins)]


def test_a_client_that_logged_in_once_is_learned_and_its_id_guarded(log):
    model = flowwarden.learn(log(*lines(*plant(0), *plant(3600), (7200, "Client x disconnected."))))
    theft = (8100, "New client connected from 10.0.0.6:2 as pump-5 (p2, c1, k60).")
    found = flowwarden.scan(log(*lines(*plant(8000), theft), name="later.log"), model)
    assert found.select("kind", "sources").rows() == [("impersonation", ["10.0.0.6"])]


def test_a_guesser_with_no_model(log):
    (incident,) = flowwarden.scan(log(guessing_log(T0))).to_dicts()
    assert (incident["kind"], incident["sources"]) == ("brute-force", ["10.0.0.66"])
    assert incident["start"] == datetime.fromtimestamp(T0, UTC)


def test_a_guesser_in_the_log_is_blocked_only_after_approval(log, tmp_path):
    lists = tmp_path / "blocked.txt"
    text = f'[site]\nnetworks = ["10.0.0.0/24"]\n[[block]]\npath = "{lists}"\n'
    path = log(guessing_log(int(time.time()) - 60, 300, "45.33.32.7"))
    first_watched(path, tmp_path / "state", config=log(text, name="site.toml"))
    (block,) = flowwarden.blocks(tmp_path / "state")
    assert (block["address"], block["state"]) == ("45.33.32.7", "waiting")


def test_a_token_in_the_log_is_masked(log):
    token = "BBFF-9f8e7d6c5b4a39281706f5e4d3c2b1a0"
    login = f"New client connected from 10.0.0.5:1 as {token} (p2, c1, k60, u'{token}')."
    ((_, client_id), _) = events_by_address(whole(log(*lines((0, login)))))["10.0.0.5"]
    assert client_id and token[5:] not in client_id


def test_a_fleet_that_comes_back_after_a_restart_is_quiet(log):
    def fleet(start):
        yield start, "mosquitto version 2.0.11 starting"
        for n in range(160):  # within eight seconds
            yield start + n // 20, f"New connection from 10.0.0.{n + 1}:40000 on port 8883."
            login = f"from 10.0.0.{n + 1}:40000 as meter-{n} (p2, c1, k60, u'meter')."
            yield start + n // 20, f"New client connected {login}"

    model = flowwarden.learn(log(*lines(*fleet(0), (7200, "Client x disconnected."))))
    later = log(*lines(*fleet(8000), *fleet(9800), (11600, "Client x disconnected.")))
    assert set(flowwarden.scan(later, model)["severity"]) <= {"low"}


def test_a_gateways_many_connections_are_learned(log):
    def gateway(start):
        for n in range(160):
            yield (
                start + 2 * n,
                f"New client connected from 10.0.0.5:{n + 1} as m{n} (p2, c1, k60).",
            )
        yield start + 7200, "Client x disconnected."

    path = log(*lines(*gateway(0)))
    assert "slow-dos" in flowwarden.scan(path)["kind"]
    model = flowwarden.learn(path)
    assert set(flowwarden.scan(log(*lines(*gateway(9000))), model)["severity"]) <= {"low"}


def test_clients_behind_one_address_may_come_back_after_a_restart(log):
    def behind(start, ports, a_second):
        yield start, "mosquitto version 2.0.11 starting"
        for n in range(160):
            login = f"from 10.0.0.5:{ports + n} as m{n} (p2, c1, k60)."
            yield start + int(n / a_second), f"New client connected {login}"

    def kinds(*messages):
        found = flowwarden.scan(log(*lines(*messages, (1500, "Client x disconnected."))))
        return found.filter(found["end"] > datetime.fromtimestamp(T0 + 900, UTC))["kind"]

    assert "flood" not in kinds(*behind(0, 1000, 0.5), *behind(1000, 2000, 80))
    assert {"flood", "slow-dos"} & set(kinds(*plant(0), *behind(1000, 2000, 80)))


def test_a_gateway_is_learned_though_its_broker_restarts(log):
    def life(start, ports):
        yield start, "mosquitto version 2.0.11 starting"
        for n in range(160):
            login = f"from 10.0.0.5:{ports + n} as m{n} (p2, c1, k60)."
            yield start + n, f"New client connected {login}"

    path = log(*lines(*life(0, 1000), *life(1500, 2000), (2400, "Client x disconnected.")))
    assert set(flowwarden.scan(path, flowwarden.learn(path))["severity"]) <= {"low"}


def test_a_rotation_within_a_second_loses_nothing(log, tmp_path):
    newer = log(*lines((5, "Client <unknown> disconnected, not authorised.")), name="broker.log")
    text = "".join(lines(*plant(0), (5, "New connection from 10.0.0.66:1 on port 8883.")))
    (older := tmp_path / "broker.log.1.gz").write_bytes(gzip.compress(text.encode()))
    assert events_by_address(whole(newer, older))["10.0.0.66"] == {("CONNACK", 5): 1}


def test_lines_that_wait_in_a_checkpoint_hold_no_secrets(log, clock):
    user, key = "x7Kq2Zv9Lp", "3f2b8c1e-5a4d-4e6f-9b7a-0c1d2e3f4a5b"
    login = f"New client connected from 10.0.0.7:1 as meter (p2, c1, k60, u'{user}')."
    publish = f"Received PUBLISH from meter{PUBLISHED}{user}/{key}', ... (1 bytes))"
    path = log(*lines(*plant(0), (9, login), (9, publish)))
    watch = Watch(path, clock)
    watch.catch_up()
    assert watch.source._followed.held.events.height
    saved = zlib.decompress(base64.b64decode(watch.source.position()["held"]))
    assert b"meter" in saved and user.encode() not in saved and key.encode() not in saved
    watch.restart()
    with path.open("a") as file:
        file.writelines(lines((20, publish)))
    watch.wait(20)
    assert events_by_address(concatenated(watch.seen)) == events_by_address(whole(path))


def test_watch_remembers_the_clients_over_a_restart_but_not_their_ids(log, clock):
    path = log(*lines(*plant(0)))
    watch = Watch(path, clock)
    watch.wait(20)
    assert "pump" not in json.dumps(watch.source._followed.held.timeline.pack().facts)
    watch.restart()
    with path.open("a") as file:
        file.writelines(lines((20, "Client pump-6 disconnected due to malformed packet.")))
    watch.wait(20)
    assert events_by_address(concatenated(watch.seen))["10.0.0.6"][MALFORMED] == 1
