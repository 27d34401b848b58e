"""`watch` on a pipe, as users run it."""

import json
import signal
import socket
import struct
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import dpkt
import httpx
import pytest
from xopen import xopen

import flowwarden
from benchmarks.generate_capture import PCAP_HEADER
from flowwarden.store.answers import give_answer
from flowwarden.store.database import open_store
from lab.receivers import free_port, wait_for
from lab.watching import Watch, final_forms, stored
from tests.store.samples import NOON

NORMAL = Path(flowwarden.__file__).parent / "data" / "demo" / "normal.pcap.zst"


def port_scan(start, source="10.0.0.9"):
    """Records of 1,000 SYNs within one second."""
    ends = {"src": socket.inet_aton(source), "dst": socket.inet_aton("10.0.0.1")}
    records = b""
    for port in range(1, 1001):
        syn = dpkt.ip.IP(**ends, p=6, data=dpkt.tcp.TCP(sport=40000, dport=port))
        frame = bytes(dpkt.ethernet.Ethernet(data=syn))
        records += struct.pack("<4I", start, 900 * port, len(frame), len(frame)) + frame
    return records


def pipe(watch, data):
    watch.stdin.write(data)
    watch.stdin.flush()


def test_a_pipe_gives_the_incidents_of_a_scan_and_stores_them_once(cli, tmp_path):
    capture = tmp_path / "scans.pcap"
    capture.write_bytes(PCAP_HEADER + port_scan(NOON) + port_scan(NOON + 3600, "10.0.0.8"))
    scanned = [*map(json.loads, cli("scan", capture, "--format", "jsonl").stdout.splitlines())]
    assert [incident["kind"] for incident in scanned] == ["scan", "scan"]
    for _ in range(2):
        with Watch("-", tmp_path / "state") as watch:
            pipe(watch, capture.read_bytes())
            assert final_forms(watch.ends(None).revisions) == final_forms(scanned)
    assert stored(tmp_path / "state", "SELECT status FROM incidents") == ["closed"] * 2
    assert (
        sum(
            stored(tmp_path / "state", "SELECT packets FROM traffic WHERE span = 60 AND device = 0")
        )
        == 2000
    )


def test_what_a_pipe_gave_before_it_turned_to_garbage_is_judged(tmp_path):
    with Watch("-", tmp_path) as watch:
        pipe(watch, PCAP_HEADER + port_scan(NOON) + b"tcpdump: the interface went down\n")
        assert "is damaged at byte" in watch.ends(None, status=2).notices
    assert stored(tmp_path, "SELECT kind || ' ' || status FROM incidents") == ["scan closed"]


def test_a_silent_pipe_is_judged_on_time_and_sigterm_finishes_cleanly(cli, tmp_path):
    port = free_port()
    (tmp_path / "outputs.toml").write_text(f'[metrics]\nport = {port}\n[[file]]\npath = "out"')
    with Watch("-", tmp_path, "--config", tmp_path / "outputs.toml") as watch:
        pipe(watch, PCAP_HEADER + port_scan(NOON))
        watch.says("Watching")
        assert wait_for(lambda: watch.revisions)[0]["status"] == "open"
        assert httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).status_code == 200
        second = cli("watch", "-", "--state", tmp_path, status=2, input="")
        assert f"another flowwarden watch (process {watch.pid})" in second.stderr
        assert watch.ends().revisions[-1]["status"] == "closed"
    assert [*map(json.loads, (tmp_path / "out").read_text().splitlines())] == watch.revisions
    assert stored(tmp_path, "SELECT value ->> 'status' FROM facts WHERE name = 'health'") == [
        "stopped"
    ]


def test_what_a_killed_run_left_open_is_closed_by_the_next(tmp_path):
    with Watch("-", tmp_path) as watch:
        pipe(watch, PCAP_HEADER + port_scan(NOON))
        watch.says("Watching")
        wait_for(lambda: watch.revisions)
        last = watch.ends(signal.SIGKILL, -signal.SIGKILL).revisions[-1]
    with Watch("-", tmp_path) as watch:
        pipe(watch, PCAP_HEADER)
        (closed,) = watch.says("Watching").ends().revisions
    assert (closed["id"], closed["status"]) == (last["id"], "closed")
    assert closed["revision"] > last["revision"]


def test_a_running_watch_heeds_a_new_label(tmp_path):
    with Watch("-", tmp_path, "--learn-for", "0s") as watch:
        pipe(watch, PCAP_HEADER + port_scan(NOON))
        watch.says("Watching")
        first = wait_for(lambda: watch.revisions)[0]
        with closing(open_store(tmp_path)) as store:
            give_answer(store, [first["id"]], "normal", "ada")
        pipe(watch, port_scan(NOON + 3600) + port_scan(NOON + 7200, "10.0.0.8"))
        incidents = final_forms(watch.ends(None).revisions).values()
    assert [incident["sources"] for incident in incidents] == [["10.0.0.9"], ["10.0.0.8"]]


def test_it_learns_the_site_and_follows_a_rollback(cli, tmp_path):
    with xopen(NORMAL, "rb") as recording, Watch("-", tmp_path, "--learn-for", "8m") as watch:
        pipe(watch, recording.read())
        watch.says("Now using model version 2.")
        assert "1  " in cli("models", "--state", tmp_path, "-o", tmp_path / "site.fwm").stdout
        listing = cli("models", "--state", tmp_path, "--roll-back", "1").stdout
        assert "built-in  <- in use, held by a rollback" in listing
        watch.says("Now using model version 1.").ends()
    assert [r["summary"] for r in watch.revisions if r["severity"] != "low"] == []
    assert "10.2.0.101" in cli("inspect", tmp_path / "site.fwm").stdout
    with Watch("-", tmp_path) as watch:
        pipe(watch, PCAP_HEADER)
        assert "Learning this site" not in watch.says("with model version 1.").ends().notices


def test_a_full_disk_is_explained_and_corrupts_nothing(root, tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "none", tmp_path], check=True)
    try:
        with Watch("-", tmp_path) as watch:
            pipe(watch, PCAP_HEADER + port_scan(NOON))
            watch.says("Watching")
            wait_for(lambda: watch.revisions)
            with pytest.raises(OSError, match="No space"):
                (tmp_path / "filler").write_bytes(bytes(21 << 20))
            watch.says("the disk is full").ends(None, status=2)
        (tmp_path / "filler").unlink()
        assert stored(tmp_path, "PRAGMA integrity_check") == ["ok"]
        assert stored(tmp_path, "SELECT id FROM incidents") == [watch.revisions[0]["id"]]
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["eht0"], "no such interface, file or folder; the interfaces are"),
        (["-", "--filter", "tcp"], "give the filter to tcpdump"),
        (["-", "--learn-for", "1month"], "a number and a unit"),
    ],
)
def test_bad_usage_makes_no_folder(cli, tmp_path, arguments, message):
    assert message in cli("watch", *arguments, "--state", tmp_path / "new", status=2).stderr
    assert not (tmp_path / "new").exists()


def test_a_pipe_needs_nothing_that_only_unix_has(tmp_path):
    script = "import sys; sys.modules['fcntl'] = None; import flowwarden.__main__"
    command = [sys.executable, "-c", script, "watch", "-", "--state", tmp_path, "--format", "jsonl"]
    output = subprocess.check_output(command, input=PCAP_HEADER + port_scan(NOON))
    assert json.loads(output.splitlines()[-1])["kind"] == "scan"
