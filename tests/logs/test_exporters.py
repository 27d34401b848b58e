"""One recording gives the same incidents as a capture, through Suricata, and as NetFlow.

Not the host scan, which is ARP: neither exporter logs that.
"""

import socket
import subprocess
import time
from importlib.resources import files

import pytest
from xopen import xopen

from flowwarden import read_flows, scan

RECORDINGS = {
    "demo/attacked": "scan",
    "drill/syn-flood": "flood",
    "drill/spoofed-flood": "flood",
    "drill/udp-flood": "flood",
    "demo/normal": None,
}
SURICATA = """%YAML 1.1
---
outputs:
  - eve-log: {enabled: yes, filetype: regular, filename: eve.json, types: [flow, mqtt]}
app-layer: {protocols: {mqtt: {enabled: yes}}}
"""


def through_suricata(capture, folder, program):
    (settings := folder / "suricata.yaml").write_text(SURICATA)
    options = ["-k", "none", "-S", "/dev/null", "--runmode", "single", "-l", folder]
    command = [program("suricata"), "-c", settings, "-r", capture, *options]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    return folder / "eve.json"


def through_netflow(capture, folder, program):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (collected := folder / "netflow").mkdir()
    listen = ["-b", "127.0.0.1", "-p", str(port), "-B", str(4 << 20), "-w", collected]
    export = ["-d", "-6", "-a", "-A", "milli", "-m", "100000", "-c", "none", "-v", "10"]
    export += ["-r", capture.name, "-p", "pid", "-n", f"127.0.0.1:{port}"]
    with subprocess.Popen([program("nfcapd"), *listen], stderr=subprocess.DEVNULL) as collector:
        try:
            wait_until(lambda: any(collected.iterdir()))
            run = {"cwd": folder, "check": True, "capture_output": True, "timeout": 120}
            subprocess.run([program("softflowd"), *export], **run)
            wait_until(lambda: unread_bytes(port) == 0)
        finally:
            collector.terminate()
    return collected


def unread_bytes(port):
    with open("/proc/net/udp") as sockets:  # noqa: PTH123
        cells = next(line.split() for line in sockets if f":{port:04X} " in line[:22])
    return int(cells[4].partition(":")[2], 16)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    time.sleep(0.2)


def incidents_of(path, kinds=("scan", "flood")):
    incidents = scan(path).select("kind", "severity", "sources", "source_count", "targets")
    return sorted(
        (kind, sources if count < 10 else ["many"], targets if len(targets) < 10 else ["many"])
        for kind, severity, sources, count, targets in incidents.rows()
        if kind in kinds and severity != "low"
    )


@pytest.mark.parametrize("exporter", [through_suricata, through_netflow])
@pytest.mark.parametrize("name", RECORDINGS)
def test_the_same_scans_and_floods(name, exporter, tmp_path, program):
    capture = tmp_path / "lab.pcap"
    with xopen(str(files("flowwarden") / f"data/{name}.pcap.zst"), "rb") as packed:
        capture.write_bytes(packed.read())
    exported = exporter(capture, tmp_path, program)
    expected = incidents_of(capture)
    assert RECORDINGS[name] in [kind for kind, *_ in expected] or not RECORDINGS[name]
    assert incidents_of(exported) == sorted(expected)
    assert read_flows(exported).height


def test_an_interval_with_no_flows_and_the_file_in_progress_are_no_fault(data, tmp_path, program):
    real = data / "logs/nfdump/slips-test1-malicious.nfdump"
    command = [program("nfdump"), "-r", real, "-w", tmp_path / "nfcapd.1", "proto 200"]
    subprocess.run(command, check=True, capture_output=True)
    (tmp_path / "nfcapd.2").write_bytes(real.read_bytes())
    (tmp_path / "nfcapd.current.77").write_bytes(real.read_bytes()[:40])
    assert read_flows(tmp_path).height == read_flows(real).height
