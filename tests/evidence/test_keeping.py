"""Evidence from `scan` and `watch`, as users get it."""

import logging
import os
import stat
import subprocess
import sys
from contextlib import closing
from threading import Event, Thread

import pytest

import flowwarden
from flowwarden.api.scan import find_incidents
from flowwarden.console.routes.packet_routes import kept_packets
from flowwarden.errors import InputError
from flowwarden.live import precompiling
from flowwarden.store.database import open_store
from flowwarden.store.notes import add_note
from flowwarden.store.retention import Retention, megabytes, prune
from flowwarden.store.sites import site_names
from lab.receivers import wait_for
from tests.evidence.evidence_samples import SCANNER, SECRET, VICTIM, packets_in, port_scan
from tests.packets.build import START, datagram, ethernet, pcap

BEFORE = [(at, ethernet(datagram(SCANNER, VICTIM))) for at in (10, 90)]
BYSTANDER = [(95, ethernet(datagram("10.0.0.7", VICTIM)))]


@pytest.fixture
def capture(tmp_path):
    (tmp_path / "in").mkdir()
    (path := tmp_path / "in/1.pcap").write_bytes(pcap(BEFORE + BYSTANDER + port_scan(100)))
    return path


@pytest.fixture(autouse=True)
def _no_rehearsal(monkeypatch):
    monkeypatch.setattr(precompiling, "_compile_the_package", lambda: None)


def site_file(folder, keep):
    (folder / "site.toml").write_text(f'[evidence]\nkeep = "{keep}"')
    return folder / "site.toml"


def described(state, id):
    with closing(open_store(state)) as store:
        return kept_packets(store, id)


def test_scan_writes_a_private_file_from_shortly_before_the_incident(capture, tmp_path):
    (incident,) = find_incidents(capture, evidence=tmp_path / "new/out")
    (path,) = (tmp_path / "new/out").iterdir()
    assert (path.name, stat.S_IMODE(path.stat().st_mode)) == (f"{incident.id}.pcapng", 0o600)
    assert [at for at, _ in packets_in(path)] == [90, *(round(at, 5) for at, _ in port_scan(100))]
    assert SECRET not in path.read_bytes()
    find_incidents(capture, evidence=path.parent, config=site_file(tmp_path, "packets"))
    assert [frame for _, frame in packets_in(path)[1:]] == [frame for _, frame in port_scan(100)]


def test_a_pipe_gives_the_same_file_and_a_plain_scan_loads_none_of_it(cli, capture, tmp_path):
    (incident,) = find_incidents(capture, evidence=tmp_path / "a")
    with capture.open("rb") as pipe:
        assert (
            "headers of 1 incident"
            in cli("scan", "-", "--evidence", tmp_path / "b", stdin=pipe).stderr
        )
    a, b = ((tmp_path / name / f"{incident.id}.pcapng").read_bytes() for name in "ab")
    assert a == b
    code = "import sys, flowwarden; flowwarden.scan(sys.argv[1]); print(*sys.modules)"
    assert b"flowwarden.evidence" not in subprocess.check_output(
        [sys.executable, "-c", code, capture]
    )


def test_evidence_among_the_inputs_is_not_read_as_traffic(capture):
    first = find_incidents(capture.parent, evidence=capture.parent, state=capture.parent / "state")
    assert find_incidents(capture.parent) == first
    assert [each.kind for each in find_incidents(capture.parent / "state/evidence")] == ["scan"]


def test_a_file_is_refused_as_the_folder(capture):
    with pytest.raises(InputError, match="--evidence names a folder"):
        find_incidents(capture, evidence=capture)


def test_a_log_says_that_it_has_no_packets(capture, tmp_path, caplog):
    flowwarden.read_flows(capture).write_parquet(log := tmp_path / "flows.parquet")
    with caplog.at_level(logging.WARNING, "flowwarden"):
        (incident,) = find_incidents(log, evidence=tmp_path / "out", state=tmp_path / "state")
    assert "only a capture holds packets" in caplog.text
    assert "found in a log" in described(tmp_path / "state", incident.id)


def test_each_site_has_its_own_packets_and_none_adopts_an_unnamed_one(capture, tmp_path):
    state, out = tmp_path / "state", tmp_path / "sites/out"
    find_incidents(capture, state=state)
    for name, count in (("north", 300), ("south", 400)):
        (tmp_path / "sites" / name).mkdir(parents=True)
        (tmp_path / "sites" / name / "a.pcap").write_bytes(
            pcap(port_scan(100, 3, range(1, count + 1)))
        )
    for _ in range(2):
        incidents = find_incidents(tmp_path / "sites", sites=True, state=state, evidence=out)
    assert {i.site: len(packets_in(out / f"{i.id}.pcapng")) for i in incidents} == {
        "north": 300,
        "south": 400,
    }
    assert {described(state, incident.id).count for incident in incidents} == {300, 400}
    with closing(open_store(state)) as store:
        assert list(site_names(store).values()) == ["", "north", "south"]


def test_retention_drops_files_by_size_with_noted_ones_last_and_by_age(tmp_path):
    scans = port_scan(0) + port_scan(4000, source="10.0.0.67")
    (capture := tmp_path / "a.pcap").write_bytes(pcap(scans))
    noted, other = find_incidents(capture, state=tmp_path)
    (mine := tmp_path / "evidence/mine.pcapng").touch()
    with closing(open_store(tmp_path)) as store:
        add_note(store, noted.id, "Ours.", "Ann")
        prune(store, Retention(max_megabytes=megabytes(store) + 0.04), START)
        assert kept_packets(store, noted.id).count == 300
        assert "dropped" in kept_packets(store, other.id)
        assert len(list(mine.parent.iterdir())) == 2
        store.execute("DELETE FROM notes")
        prune(store, Retention(max_days=1e-12), START)
    assert list(mine.parent.iterdir()) == [mine]


def watch_until(folder, state, condition, **options):
    stop = Event()
    thread = Thread(target=lambda: list(flowwarden.watch(folder, state, stop=stop, **options)))
    thread.start()
    try:
        return wait_for(condition)
    finally:
        stop.set()
        thread.join()


def test_watch_goes_on_with_an_open_incidents_file_after_a_restart(capture, monkeypatch):
    monkeypatch.setattr("flowwarden.live.packet_keeping.PAUSES", (0, 0))
    folder, state = capture.parent, capture.parent / "state"

    def holding(count):
        return lambda: [p for p in state.glob("evidence/[!.]*") if len(packets_in(p)) >= count]

    (path,) = watch_until(folder, state, holding(301))
    (folder / "2.pcap").write_bytes(pcap(port_scan(105, 3, range(301, 601))))
    assert watch_until(folder, state, holding(601))  # which reads the first file again
    capture.unlink()
    (folder / "2.pcap").unlink()
    (folder / "3.pcap").write_bytes(pcap(port_scan(110, 3, range(601, 901))))
    assert watch_until(folder, state, holding(901)) == [path]
    times = [at for at, _ in packets_in(path)]
    assert (times, len(times)) == (sorted(set(times)), 901)
    assert SECRET not in path.read_bytes()


@pytest.mark.parametrize("trouble", ["turned off", "unwritable"])
def test_watch_reports_even_if_it_keeps_no_packets(capture, tmp_path, caplog, trouble):
    os.mkfifo(pipe := tmp_path / "pipe")
    Thread(target=pipe.write_bytes, args=(capture.read_bytes(),), daemon=True).start()
    (tmp_path / "evidence").touch()
    config = site_file(tmp_path, "nothing" if trouble == "turned off" else "headers")
    incident = list(flowwarden.watch(pipe, tmp_path, config=config))[-1]
    assert incident.status == "closed"
    assert ("cannot be kept" in caplog.text) == (trouble == "unwritable")
    assert ("keep nothing" in described(tmp_path, incident.id)) == (trouble == "turned off")
