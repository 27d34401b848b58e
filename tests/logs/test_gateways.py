"""What firewalls, clouds and exporters log of scans, and the faults in their records."""

import json
import os
from datetime import UTC, datetime

import pytest

import flowwarden
from flowwarden.errors import InputError
from flowwarden.sources.recognise import open_source, recognise
from tests.logs.following import first_watched
from tests.logs.helpers import T0, ZEEK_HEADER, activity, clients, marks, rows_of, zeek_line

PORTS = range(1, 61)
RULE = "5,,,1000000103,em0,match,{},in,"
TCP4 = RULE + "4,0x0,,52,7,0,none,6,tcp,44,203.0.113.66,10.0.0.10,45000,{},0,{},1,,1024,,mss"
RFC_5424 = "<134>1 2023-11-14T23:13:20.000000+01:00 fw.example filterlog 4711 - - "


def written(tmp_path, lines, name="log"):
    (path := tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
    return path


def azure(tmp_path, **tuples_by_interface):
    records = [
        {"macAddress": mac, "category": "FlowLogFlowEvent", "flowTuples": tuples}
        for mac, tuples in tuples_by_interface.items()
    ]
    return written(tmp_path, [json.dumps({"records": records})])


def azure_probes(direction, counts, delay=0):
    return [
        f"{T0 * 1000 + after + delay},10.0.0.6,10.0.0.7,40000,{port},6,{direction},{rest}"
        for after, rest in ((0, "B,NX,0,0,0,0"), (5000, f"E,NX,{counts}"))
        for port in PORTS
    ]


def test_a_reset_in_azure_is_known_with_its_ethernet_header(tmp_path):
    rows = rows_of(azure(tmp_path, A=azure_probes("O", "1,74,1,54")))
    assert marks(rows) == {"opened": 60, "refused": 60}


@pytest.mark.parametrize("second_direction", "IO")
def test_each_azure_interface_has_its_own_tuples(tmp_path, second_direction):
    first, second = azure_probes("O", "1,74,0,0"), azure_probes(second_direction, "1,74,0,0", 1)
    assert marks(rows_of(azure(tmp_path, A=first, B=second))) == {"opened": 60}


def test_google_clouds_dropped_records_are_refused_flows(tmp_path):
    ends = {"src_ip": "203.0.113.66", "src_port": 45000, "dest_ip": "10.0.0.10", "protocol": 6}
    time = "2023-11-14T22:13:20Z"
    dropped = {"disposition": "DROPPED", "packets_dropped": "2", "bytes_dropped": "0"}
    dropped |= {"reporter": "DEST", "start_time": time, "end_time": time}
    entries = ({"connection": ends | {"dest_port": port}} | dropped for port in PORTS)
    rows = rows_of(written(tmp_path, (json.dumps({"jsonPayload": each}) for each in entries)))
    assert marks(rows) == {"opened": 60, "refused": 60}
    assert rows["src_packets"].sum() == 120


NETFLOW = "ts,td,sa,da,sp,dp,pr,flg,ipkt,ibyt,tr"


@pytest.mark.parametrize("start", ["1970-01-01 00:00:00", "1970-01-09 04:00:00"])
def test_netflow_with_no_times_is_dated_by_its_arrival(tmp_path, start):
    record = f"{start},2.0,10.0.0.5,10.0.0.9,40000,443,TCP,...AP.SF,9,1200,2023-11-14 22:13:22.000"
    source = open_source(written(tmp_path, [NETFLOW, record]))
    assert activity(source.batches())["tick"].min() == T0
    assert any("dated by their arrival" in note for note in source.summary.notes)


def test_netflow_with_no_times_at_all_is_refused(tmp_path):
    record = "1970-01-01 00:00:00,0,10.0.0.5,10.0.0.9,40000,443,TCP,...AP.SF,9,1200"
    with pytest.raises(InputError, match="the time is zero"):
        rows_of(written(tmp_path, [NETFLOW.removesuffix(",tr"), record]))


def test_netflow_with_no_addresses_is_named_and_not_judged(tmp_path):
    line = "2023-11-14 22:13:20,1,{},{},68,67,UDP,........,9,1200,2023-11-14 22:13:22.000"
    ends = [("0.0.0.0", "0.0.0.0"), ("::", "::"), ("0.0.0.0", "255.255.255.255")]
    source = open_source(written(tmp_path, [NETFLOW, *(line.format(*pair) for pair in ends)]))
    assert activity(source.batches())["src_packets"].sum() == 9
    assert any("no addresses" in note for note in source.summary.notes)


@pytest.mark.parametrize(
    "prefix",
    [RFC_5424, "Nov 14 22:13:20 pfSense filterlog[4711]: ", "<134>Nov 14 22:13:20 filterlog: "],
)
def test_a_scan_in_filterlog(tmp_path, prefix):
    lines = [prefix + TCP4.format("block", port, "S") for port in PORTS]
    path = written(tmp_path, ["Nov 14 22:13:19 pfSense sshd[1]: started", *lines])
    os.utime(path, (T0 + 90 * 86400,) * 2)  # in the next year
    (incident,) = flowwarden.scan(path).to_dicts()
    assert (incident["kind"], incident["sources"]) == ("scan", ["203.0.113.66"])
    assert incident["start"] == datetime.fromtimestamp(T0, UTC)


def test_filterlogs_other_records(tmp_path):
    records = [
        TCP4.format("pass", 443, "S"),
        TCP4.format("block", 50000, "FPA"),
        RULE.format("block") + "6,0x00,0x00000,64,UDP,17,48,2001:db8::5,2001:db8::1,5000,161,48",
        RULE.format("pass") + "4,0x0,,64,1,0,none,1,icmp,84,10.0.0.5,10.0.0.1,request,7,164",
        RULE.format("block") + "4,0x0,,64,1,1480,none,17,udp,84,10.0.0.6,10.0.0.1,",
    ]
    lines = [RFC_5424.replace("fw.", f"fw{n}.") + record for n, record in enumerate(records)]
    source = recognise(written(tmp_path, lines)).source()
    rows = activity(source.batches())
    assert clients(rows) == {"203.0.113.66", "2001:db8::5", "10.0.0.5"}
    assert marks(rows) == {"opened": 3, "answered": 2, "refused": 1}
    assert sorted(rows["dst_port"]) == [0, 161, 443]
    assert source.summary.skipped.total() == 2


TEXTS = {
    "commas in messages": "{t}: Worker w{n} took job {n} from the queue (p2, c1, k60).",
    "syslog": "Nov 14 22:13:{s:02} gate sshd[{n}]: Accepted publickey for root from 10.0.0.{s}",
    "Python": "2023-11-14 22:{m:02}:{s:02},{s:03} INFO worker {n} has started its job",
    "web": '10.0.0.{s} - - [14/Nov/2023:22:{m:02}:{s:02} +0000] "GET /{n} HTTP/1.1" 200 {n}',
    "proxy": "{t}.5 {n} 10.0.0.{s} TCP_MISS/200 {n} GET http://a.test/{n} - DIRECT/x text/html",
    "JSON": '{{"time": {t}, "pid": {s}, "msg": "worker {n} took a job from the queue"}}',
    "prose": "It was the {n}th line of a long letter, and nobody read it.",
}


@pytest.mark.parametrize("line", TEXTS.values(), ids=TEXTS)
def test_learn_refuses_text_that_is_no_table(tmp_path, line):
    path = written(tmp_path, (line.format(t=T0 + n, n=n, m=n // 60, s=n % 60) for n in range(600)))
    with pytest.raises(InputError):
        flowwarden.learn(path, tmp_path / "site.fwm")
    assert not (tmp_path / "site.fwm").exists()


def test_learn_takes_readings_beside_long_descriptions(tmp_path):
    lines = (
        f"{T0 + 60 * n},level,the level of the tank by the north gate,{n % 7}" for n in range(600)
    )
    assert flowwarden.learn(written(tmp_path, ["time,tag,about,value", *lines])).kind == "sensors"


def test_watch_finds_the_slow_dos_that_scan_finds(log, tmp_path):
    held = (zeek_line(ts=T0 + n, orig_p=30000 + n, duration=1800) for n in range(300))
    path = log(ZEEK_HEADER, *held)
    found = flowwarden.scan(path)
    assert found.filter(found["severity"] != "low")["kind"].to_list() == ["slow-dos"]
    assert first_watched(path, tmp_path / "state").kind == "slow-dos"
