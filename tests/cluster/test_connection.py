import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

import flowwarden
from tests.cluster.conftest import DEMO

CAPTURE = DEMO / "attacked.pcap.zst"


def test_workers_use_no_address_but_loopback_and_end_with_the_run(workers, cli, tmp_path):
    guard = {"PYTHONPATH": str(Path(__file__).parent / "guard"), "ADDRESS_LOG": f"{tmp_path}/log"}
    for site in ("north", "south"):
        (tmp_path / "sites" / site).mkdir(parents=True)
        shutil.copy(CAPTURE, tmp_path / "sites" / site)
    options = "--sites", "--workers", 2, "--format", "jsonl"
    done = cli("scan", tmp_path / "sites", *options, env=os.environ | guard)
    ids = [json.loads(line)["id"] for line in done.stdout.splitlines()]
    assert ids == flowwarden.scan(tmp_path / "sites", sites=True)["id"].to_list()
    uses = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    assert {host for _, _, host in uses} == {"127.0.0.1"}
    listeners = {int(pid) for pid, event, _ in uses if event == "socket.bind"}
    assert len(listeners) == 3
    for pid in listeners:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


@pytest.mark.parametrize("listens", [False, True])
def test_a_scheduler_that_does_not_answer(workers, monkeypatch, listens):
    monkeypatch.setattr("flowwarden.cluster.dask_connection.ANSWER_SECONDS", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        with pytest.raises(flowwarden.InputError, match="no Dask scheduler answers"):
            flowwarden.scan(CAPTURE, scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")


def test_without_the_extra_one_line_says_what_to_install():
    script = "import sys; sys.modules['distributed'] = None; import flowwarden.__main__"
    command = [sys.executable, "-c", script, "scan", CAPTURE, "--workers", "2"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert ".[dask]" in line


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"workers": 0}, "from 1 to"), ({"workers": 2, "scheduler": "x"}, "not both")],
)
def test_bad_options(options, cause):
    with pytest.raises(flowwarden.InputError, match=cause):
        flowwarden.scan(CAPTURE, **options)


def test_a_client_without_the_runs_key_is_not_let_in(workers):
    host, port = workers.address.removeprefix("tls://").split(":")
    stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
    with (
        socket.create_connection((host, int(port)), 10) as plain,
        pytest.raises((ssl.SSLError, ConnectionError, EOFError)),
        stranger.wrap_socket(plain) as link,
    ):
        if not link.recv(1):  # Dask would greet a client that it accepted.
            raise EOFError
