"""A capture, a broker's log and an EVE file of one site."""

import os
from contextlib import closing, contextmanager

import numpy as np
import pytest

import flowwarden
from flowwarden.errors import InputError
from flowwarden.live import watcher
from flowwarden.records import (
    ACTIVITY,
    EVENT,
    Application,
    Batch,
    EventKind,
    SourceInfo,
    address_text,
)
from flowwarden.sources import several_sources
from flowwarden.sources.several_sources import Feed, Merger
from lab.watching import stored
from tests.logs.brokers import events_by_address, guessing_log, whole
from tests.logs.following import first_watched
from tests.logs.helpers import clients, marks
from tests.logs.test_exporters import through_suricata
from tests.packets.build import SERVER, START, Connection, connect, message, pcap

GUESSER, GUESSES = "10.0.0.66", 60


def capture(folder, is_encrypted, start=0):
    """The same guesses as in `guessing_log`."""
    packets = []
    for number in range(GUESSES):
        ends = {"client": GUESSER, "client_port": 40000 + number}
        talk = Connection(8883, at=start + number / 10, **ends).open()
        if is_encrypted:
            talk.send(b"\x17\3\3\0\2ab").reply(b"\x17\3\3\0\2cd")
        else:
            talk.send(connect("x", user="admin", password=f"guess-{number}"))
            talk.reply(message(0x20, b"\0\5"))
        packets += talk.close().packets
    (path := folder / "site.pcap").write_bytes(pcap(packets))
    return path


@pytest.mark.parametrize("clock_error", [0, -5, 5])
@pytest.mark.parametrize("is_encrypted", [True, False])
def test_what_both_show_is_counted_once(tmp_path, log, is_encrypted, clock_error):
    batch = whole(capture(tmp_path, is_encrypted), log(guessing_log(START + clock_error)))
    assert marks(batch.activity) == dict.fromkeys(["opened", "answered", "closed"], GUESSES)
    assert events_by_address(batch)[GUESSER]["CONNACK", 5] == GUESSES
    refusals = batch.events[batch.events["kind"] == EventKind.CONNACK]
    assert {address_text(*ends) for ends in refusals[["dst_high", "dst_low"]].tolist()} == {SERVER}
    assert (np.diff(batch.events["tick"]) >= 0).all()


def test_three_sources_give_one_incident(tmp_path, log, program):
    packets = capture(tmp_path, is_encrypted=False)
    sources = [through_suricata(packets, tmp_path, program), log(guessing_log(START)), packets]
    alone = flowwarden.scan(packets).select("kind", "sources", "targets", "reasons")
    assert flowwarden.scan(sources).select(alone.columns).equals(alone)
    (without_packets,) = flowwarden.scan(sources[:2]).to_dicts()
    assert (without_packets["kind"], without_packets["targets"]) == ("brute-force", [SERVER])
    assert marks(whole(*sources[:2]).activity)["opened"] == GUESSES


def test_what_only_the_log_shows_is_kept(tmp_path, log):
    unmirrored, afterwards = guessing_log(START, address="10.0.0.67"), guessing_log(START + 60)
    batch = whole(capture(tmp_path, is_encrypted=False), log(unmirrored, afterwards))
    assert clients(batch.activity) == {GUESSER, "10.0.0.67"}
    assert events_by_address(batch)[GUESSER]["CONNACK", 5] == 2 * GUESSES


def test_watch_takes_a_capture_and_a_log_and_waits_for_an_empty_one(tmp_path, log):
    sources = [log(guessing_log(START)), capture(tmp_path, True), log(name="eve.json")]
    incident = first_watched(sources, tmp_path / "state")
    assert (incident.kind, incident.sources, incident.targets) == (
        "brute-force",
        [GUESSER],
        [SERVER],
    )


def test_a_log_is_not_read_again_when_another_source_is_added(tmp_path, log, caplog):
    caplog.set_level("INFO", "flowwarden")
    old = log(guessing_log(START))
    new = log(guessing_log(START + 600, address="10.0.0.67"), name="other.log")
    first_watched(old, tmp_path / "state")
    first_watched([old, new], tmp_path / "state", source="10.0.0.67")
    assert f"{old}: Read 0 records" in caplog.text
    assert f"{new}: Read 120 records" in caplog.text


@contextmanager
def open_pipe(data):
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"), os.fdopen(writing, "wb") as pipe:
        pipe.write(data)
        pipe.flush()
        yield f"/dev/fd/{reading}"


def ids_of_guesser(state, status="%"):
    query = "SELECT id FROM incidents JOIN incident_addresses USING (id)"
    return set(stored(state, f"{query} WHERE address = '{GUESSER}' AND status LIKE '{status}'"))


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_a_log_beside_live_packets_is_not_judged_again_after_a_crash(tmp_path, log, monkeypatch):
    monkeypatch.setattr(watcher, "CHECKPOINTS", (3600,))
    monkeypatch.setattr(watcher, "DEVICES_AND_TRAFFIC", (0,))
    # A log's newest second is held back, so another comes after the guesses.
    guesses = log(guessing_log(START), guessing_log(START + 7, 1, address="10.0.0.5"))
    state = tmp_path / "state"
    with (
        open_pipe(capture(tmp_path, False).read_bytes()) as pipe,
        closing(flowwarden.watch([pipe, guesses], state)) as incidents,  # Closing saves nothing.
    ):
        assert next(incidents).sources == [GUESSER]
        append(guesses, guessing_log(START + 8, address="10.0.0.67"))
        next(incident for incident in incidents if "10.0.0.67" in incident.sources)
    reported = ids_of_guesser(state)
    append(guesses, guessing_log(START + 3600, address="10.0.0.68"))
    first_watched(guesses, state, source="10.0.0.68")
    assert ids_of_guesser(state) == reported


def test_a_log_closes_the_incidents_of_a_pipe_that_crashed_at_once(tmp_path, log, monkeypatch):
    monkeypatch.setattr(watcher, "CHECKPOINTS", (3600,))
    guesses, state = log(guessing_log(START, address="10.0.0.67")), tmp_path / "state"
    first_watched(guesses, state)
    with (
        open_pipe(capture(tmp_path, False).read_bytes()) as pipe,
        closing(flowwarden.watch(pipe, state)) as incidents,
    ):
        next(incident for incident in incidents if GUESSER in incident.sources)
    assert ids_of_guesser(state, "open")
    append(guesses, guessing_log(START + 3600, address="10.0.0.68"))
    first_watched(guesses, state, source="10.0.0.68")
    assert not ids_of_guesser(state, "open")


def test_two_sources_of_packets_are_refused(tmp_path):
    (other := tmp_path / "other").mkdir()
    with pytest.raises(InputError, match="only one source of packets"):
        first_watched([capture(tmp_path, True), capture(other, True)], tmp_path / "state")


def rows_at(ticks, host):
    rows = np.zeros(len(ticks), ACTIVITY)
    rows["tick"], rows["src_low"] = ticks, host
    return Batch(max(ticks) + 1, rows)


def test_what_a_capture_infers_of_tls_gives_way_to_the_brokers_log():
    def events(application, *kinds_and_hosts):
        rows = np.zeros(len(kinds_and_hosts), EVENT)
        rows["kind"], rows["src_low"] = zip(*kinds_and_hosts, strict=True)
        rows["tick"], rows["application"] = 100, application
        return rows

    session, publish = EventKind.ENCRYPTED_SESSION, EventKind.PUBLISH
    packets, broker = Feed(SourceInfo("capture")), Feed(SourceInfo("Mosquitto log"))
    merger = Merger([packets, broker], 1, is_live=True)
    inferred = events(Application.TLS, (session, 1), (publish, 1), (session, 2), (publish, 2))
    merger.add(packets, Batch(101, events=inferred))
    merger.add(
        broker, Batch(101, rows_at([100], 1).activity, events(Application.MQTT, (publish, 1)))
    )
    (batch,) = merger.release_all()
    assert batch.events[["src_low", "kind", "application"]].tolist() == [
        (2, session, Application.TLS),
        (2, publish, Application.TLS),
        (1, publish, Application.MQTT),
    ]


def test_late_records_keep_their_pace_and_a_full_tick_is_cut(monkeypatch):
    monkeypatch.setattr(several_sources, "MAX_TICK_ROWS", 3)
    prompt, late = Feed(SourceInfo("capture")), Feed(SourceInfo("Zeek log"))
    merger = Merger([prompt, late], 1, is_live=True)
    merger.add(prompt, rows_at([99, 100, 100, 100], 1))
    first = list(merger.release(100))
    merger.add(late, rows_at([10, 11, 15], 2))
    batches = first + list(merger.release_all())
    assert [(batch.activity["tick"].tolist(), batch.watermark) for batch in batches] == [
        ([99], 100),
        ([100, 100, 100], 100),
        ([100, 101, 105], 106),
    ]


def test_guesses_in_the_log_are_no_retries_of_a_login_in_the_capture(tmp_path, log):
    talk = Connection(8883, client=GUESSER).open().send(connect("x", user="u", password="right"))
    packets = talk.reply(message(0x20, b"\0\0")).close().packets
    (path := tmp_path / "site.pcap").write_bytes(pcap(packets))
    found = flowwarden.scan([path, log(guessing_log(START + 1200))])
    assert found.select("kind", "severity").rows() == [("brute-force", "medium")]
