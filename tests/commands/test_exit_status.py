"""Exit 0 means that everything was read, and exit 1 means `--fail-on`."""

import errno
import gzip
import os
import sys
from pathlib import Path

import pytest

import flowwarden
from benchmarks.generate_capture import PCAP_HEADER
from flowwarden.cli.exit_status import status_of
from flowwarden.cli.main import app
from tests.live.test_watch import port_scan
from tests.logs.helpers import T0, ZEEK_HEADER, zeek_line

CAPTURE = PCAP_HEADER + port_scan(T0)
LATER = PCAP_HEADER + port_scan(T0 + 9000, "10.0.0.8")
PROBES = [zeek_line(resp_p=port, history="S", resp_pkts=0) for port in range(1, 500)]
LOG = (ZEEK_HEADER + "".join(PROBES)).encode()


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **files):
        for name, contents in files.items():
            Path("in").mkdir(exist_ok=True)
            Path("in", name.replace("_", ".")).write_bytes(contents)
        return status_of(lambda: app(arguments)), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"a_pcap": CAPTURE, "a_pcap1": bytes(4) + LATER[4:]}, "a.pcap1"),
        ({"a_pcap": CAPTURE, "b_pcap_gz": bytes(4) + gzip.compress(LATER)[4:]}, "b.pcap.gz"),
        ({"dump1": CAPTURE, "dump2": LATER[99:]}, "dump2"),
        ({"a_pcap": CAPTURE, "b_pcap": LATER[:24] + b"\xff" * 99}, "b.pcap"),
        ({"a_pcap": CAPTURE[:-9]}, "a.pcap"),
        ({"a_log": LOG, "b_log": LOG[len(ZEEK_HEADER) :]}, "b.log"),
        ({"a_log": LOG, "b_log": LOG.replace(b"\tts\t", b"\twhen\t")}, "b.log"),
        ({"a_log": LOG, "b_log": LOG.replace(b"10.0.0.5", b"?")}, "b.log"),
        ({"a_log": LOG + b"?\t?\n"}, "a.log"),
    ],
)
def test_what_was_not_read_is_named_after_the_incidents(run, files, named):
    status, output, notices = run("scan", "in", "--fail-on", "medium", **files)
    assert (status, "  scan  " in output) == (2, True)
    assert notices.splitlines()[-1].startswith(f"flowwarden: in/{named}: ")
    with pytest.raises(flowwarden.IncompleteScan, match=named) as raised:
        flowwarden.scan("in")
    assert "scan" in raised.value.incidents["kind"]
    assert run("flows", "in", "-o", "flows.csv")[0] == 2


def test_a_cut_capture_still_gives_its_flows(run):
    assert run("flows", "in", "-o", "flows.csv", a_pcap=CAPTURE[:-9])[0] == 2
    assert len(Path("flows.csv").read_text().splitlines()) == 1 + 999
    with pytest.warns(flowwarden.UnreadInputWarning, match="cut off"):
        assert flowwarden.read_flows("in").height == 999


def test_what_holds_no_traffic_of_its_own_is_no_failure(run):
    run("flows", "in", "-o", "in/flows.csv", a_pcap=CAPTURE, b_pcap=b"", notes_txt=b"On 10.0.0.1")
    assert run("scan", "in")[0] == 0
    assert run("scan", "in", "--fail-on", "medium")[0] == 1


def test_an_empty_capture_is_not_quiet_and_hides_no_log(run):
    status, _, notices = run("scan", "in", a_pcap=PCAP_HEADER)
    assert (status, "No incidents" in notices) == (2, False)
    assert run("scan", "in", "--fail-on", "medium", conn_log=LOG)[0] == 1


def test_links_are_followed_once_and_brackets_are_no_glob(run):
    run("--version", a_pcap=CAPTURE)
    Path("top [1]").mkdir()
    Path("top [1]/current").symlink_to("../in")
    Path("top [1]/loop").symlink_to(".")
    for name in ("top [1]", "top [1]/c*/*.pcap"):
        assert flowwarden.read_flows(name)["src_packets"].sum() == 1000


@pytest.mark.parametrize("name", ["in", "in/**/*.pcap"])
def test_a_subfolder_that_cannot_be_listed(run, monkeypatch, name):
    def guarded(listing):
        def list_folder(path):
            if "locked" in str(path):
                raise PermissionError(errno.EACCES, "Permission denied", str(path))
            return listing(path)

        return list_folder

    Path("in/locked").mkdir(parents=True)
    for function in ("listdir", "scandir"):  # Root may read any real folder.
        monkeypatch.setattr(os, function, guarded(getattr(os, function)))
    status, output, notices = run("scan", name, a_pcap=CAPTURE)
    assert (status, "  scan  " in output) == (2, True)
    assert "in/locked: Permission denied" in notices
    assert run("learn", name, "-o", "site.fwm")[0] == 2


@pytest.mark.parametrize(("command", "status"), [(["scan", "in"], 0), (["inspect"], 141)])
def test_a_closed_pipe_is_not_exit_1(run, monkeypatch, command, status):
    reading, writing = os.pipe()
    os.close(reading)
    closed = os.fdopen(writing, "w", buffering=1)
    monkeypatch.setattr(sys, "stdout", closed)
    monkeypatch.setattr(sys, "stderr", closed)
    assert run(*command, a_pcap=CAPTURE)[0] == status


def test_a_bug_is_not_exit_1(capsys):
    assert status_of(lambda: 1 / 0) == 2
    assert "ZeroDivisionError" in capsys.readouterr().err
