"""Logs mean what their makers say, whatever they come inside."""

import json

import pytest

from benchmarks.generate_logs import WRITERS, connections
from flowwarden import IncompleteScan, InputError, read_flows, read_mqtt, scan
from flowwarden.records import Sight
from flowwarden.sources.recognise import open_source, recognise
from tests.logs.helpers import (
    ARGUS_HEADER,
    T0,
    VPC_HEADER,
    ZEEK_HEADER,
    activity,
    clients,
    in_order,
    marks,
    rows_of,
    zeek_line,
)
from tests.logs.test_events import eve

NETFLOW = "ts,td,sa,da,sp,dp,pr,flg,ipkt,ibyt,opkt,obyt\n"
FLAGGED_VPC = VPC_HEADER.replace("action", "action tcp-flags")
SITE = connections(40)
WRAPPERS = {
    "RFC 3164": lambda line: "Nov  4 22:14:30 fw ids[411]: " + line.replace("\t", "#011"),
    "rsyslog": lambda line: f"2023-11-14T22:14:30.1+01:00 fw ids: {line}",
    "RFC 5424": lambda line: f'<134>1 2023-11-14T22:14:30Z fw ids 411 - [m a="\\]"] {line}',
    "Filebeat": lambda line: json.dumps({"@timestamp": "2023", "message": line}),
    "Docker": lambda line: json.dumps({"log": line + "\n", "stream": "stdout"}),
    "both": lambda line: json.dumps({"message": f"<13>Nov 14 22:14:30 fw ids: {line}"}),
}


def found(path):
    return [(row["kind"], row["sources"]) for row in scan(path).to_dicts()]


@pytest.mark.parametrize("format", WRITERS)
def test_any_line_format_inside_any_wrapper(log, format):
    lines = WRITERS[format](SITE).splitlines()
    expected = in_order(rows_of(log(*(line + "\n" for line in lines))))
    lines.insert(9, "Reloading the rules")
    for name, wrap in WRAPPERS.items():
        source = open_source(log(*(wrap(line) + "\n" for line in lines)))
        assert in_order(activity(source.batches())) == expected, name
        assert source.summary.skipped["lines of other programs"] >= 1
        assert not source.summary.unread, name


def test_a_shippers_damaged_line_is_not_another_programs(log):
    lines = [WRAPPERS["Filebeat"](line) + "\n" for line in WRITERS["vpc"](SITE).splitlines()]
    with pytest.raises(IncompleteScan, match="line 10, "):
        scan(log(*lines[:9], lines[9][:30] + "\n", *lines[10:]))


def test_indented_json(log):
    text = WRITERS["eve"](SITE)
    records, expected = [*map(json.loads, text.splitlines())], in_order(rows_of(log(text)))
    assert in_order(rows_of(log(json.dumps(records, indent=2)))) == expected
    assert in_order(rows_of(log(*(json.dumps(r, indent=4) + "\n" for r in records)))) == expected


@pytest.mark.parametrize("rate", [1, 100, 10_000])
def test_sampled_netflow_cannot_show_one_way_traffic(log, rate):
    data = f"443,TCP,...A....,{rate},{1500 * rate},0,0\n"
    lines = [f"{T0 + n // 9},0,10.0.0.5,198.51.100.{n},{40000 + n},{data}" for n in range(250)]
    source = open_source(path := log(NETFLOW, *lines))
    assert Sight.OPEN_CONNECTIONS not in source.info.sees
    assert any("is sampled" in note for note in source.summary.notes)
    assert found(path) == []
    syn = f"TCP,......S.,{rate},{40 * rate},0,0\n"
    lines += [f"{T0},0,10.0.0.6,10.0.0.1,61000,{port},{syn}" for port in range(1, 99)]
    assert found(log(NETFLOW, *lines)) == [("scan", ["10.0.0.6"])]


def test_a_flood_of_even_records_is_not_sampling(log):
    lines = (f"{T0 + n},1,10.0.0.5,10.0.0.1,4000,9,UDP,,9000,900000,0,0\n" for n in range(50))
    assert found(log(NETFLOW, *lines)) == [("flood", ["10.0.0.5"])]


def test_a_firewall_that_counts_no_packets(log):
    lines = [
        f"{T0},0,10.0.0.5,10.0.1.{n},{40000 + n},443,TCP,,0,90,0,{n // 2 * 70}\n" for n in range(9)
    ]
    assert marks(rows_of(path := log(NETFLOW, *lines))) == {"opened": 9, "answered": 7}
    assert Sight.PACKETS not in open_source(path).info.sees


@pytest.mark.parametrize("duration", ["-5", "4294962.296", "18446744073709546.000"])
def test_an_end_before_the_start(log, duration):
    line = f"{T0},{duration},10.0.0.5,10.0.0.1,40000,443,TCP,...AP.SF,9,900,0,0\n"
    assert read_flows(log(NETFLOW, line))["duration"].to_list() == [0]


def test_nfdumps_newer_names(log):
    header = "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,inPackets,outPackets\n"
    flows = read_flows(log(header, "2026-01-05 10:00:00.123,1,6,10.0.0.5,40000,10.0.0.1,443,9,7\n"))
    assert flows.select("src_packets", "dst_packets").rows() == [(9, 7)]


def test_a_reset_that_aws_logs_first(log):
    reset = f"10.0.0.1 10.0.0.5 50001 40000 6 1 40 {T0} {T0 + 60} ACCEPT 4\n"
    syn = f"10.0.0.5 10.0.0.1 40000 50001 6 1 60 {T0} {T0 + 60} ACCEPT 2\n"
    flows = read_flows(log(FLAGGED_VPC, reset, syn))
    assert flows.select("src_ip", "refused", "answered").rows() == [("10.0.0.5", True, False)]


def _zeek_probe(port):
    counts = {"orig_pkts": 1, "orig_ip_bytes": 40, "resp_pkts": 1, "resp_ip_bytes": 40}
    if port % 2:  # Zeek itself takes port 53 for the server's.
        turned = {"orig_h": "10.0.0.1", "orig_p": port, "resp_h": "10.0.0.5", "resp_p": 53}
        return zeek_line(**turned, history="^aR", **counts)
    return zeek_line(orig_p=53, resp_p=port, history="Ar", **counts)


def _netflow_probe(port):
    probe = f"{T0},0,10.0.0.5,10.0.0.1,53,{port},TCP,...A....,1,40,0,0\n"
    return f"{T0},0,10.0.0.1,10.0.0.5,{port},53,TCP,.....R..,1,40,0,0\n" + probe


def _blocked_probe(port):
    return f"10.0.0.5 10.0.0.1 53 {port} 6 1 40 {T0} {T0 + 60} REJECT\n"


@pytest.mark.parametrize(
    ("header", "probe"),
    [(ZEEK_HEADER, _zeek_probe), (NETFLOW, _netflow_probe), (VPC_HEADER, _blocked_probe)],
)
def test_a_low_source_port_does_not_make_a_prober_the_server(log, header, probe):
    path = log(header, *map(probe, range(1000, 1400)))
    assert clients(rows_of(path)) == {"10.0.0.5"}
    assert found(path) == [("scan", ["10.0.0.5"])]


def test_a_body_that_suricata_cut(log):
    body = {"publish": {"topic": "a", "message": "x" * 1024 + "[truncated 76 additional bytes]"}}
    assert read_mqtt(log(eve("mqtt", body, (40000, 1883))))["payload_bytes"].to_list() == [1100]


def test_zeek_with_only_the_needed_fields(log):
    row = {"ts": T0, "id.orig_h": "10.0.0.5", "id.resp_h": "10.0.0.1", "proto": "tcp"}
    tsv = "#fields\t" + "\t".join(row) + "\n" + "\t".join(map(str, row.values())) + "\n"
    assert read_flows(log(tsv)).height == read_flows(log(json.dumps(row))).height == 1
    with pytest.raises(InputError, match="not a flow log"):
        read_flows(log(json.dumps(row | {"note": "Scan::Port_Scan"})))


def test_argus_times(log):
    line = "{},1,tcp,10.0.0.5,40000,10.0.0.1,443,CON,9,900,500,5\n".format
    with pytest.raises(InputError, match="RA_TIME_FORMAT"):
        read_flows(log(ARGUS_HEADER, line("03:36:31.487112")))
    path = log(ARGUS_HEADER, line("2023/11/14 23:13:20.000000"), line(T0))
    rows = activity(recognise(path, timezone="Europe/Berlin").source().batches())
    assert rows["tick"].min() == T0 >= rows["tick"].max() - 1


def azure(tuples, indent=None):
    flows = {"flows": [{"flowGroups": [{"rule": "any", "flowTuples": list(tuples)}]}]}
    return json.dumps({"records": [{"flowRecords": flows}]}, indent=indent)


@pytest.mark.parametrize("indent", [None, 4])
@pytest.mark.parametrize(
    "denied",
    [
        f"{T0},10.0.0.5,10.0.0.1,61000,{{}},T,I,D",
        f"{T0},10.0.0.5,10.0.0.1,61000,{{}},T,I,D,B,,,,",
        f"{T0}123,10.0.0.5,10.0.0.1,61000,{{}},6,I,D,NX,0,0,0,0",
        f"{T0}123,10.0.0.5,10.0.0.1,61000,{{}},6,I,E,NX,1,60,0,0",
    ],
)
def test_a_scan_in_each_of_azures_forms(log, denied, indent):
    text = azure(map(denied.format, range(1, 400)), indent)
    assert found(log(text)) == [("scan", ["10.0.0.5"])]
    with pytest.raises(IncompleteScan):
        scan(log(text[: len(text) * 3 // 4]))


def test_azures_tuples_are_one_connection(log):
    states = {0: "B,,,,", 300: "C,1000,90000,800,70000", 340: "E,52,2900,47,2700"}
    tuples = [f"{T0 + at},10.0.0.5,10.0.0.1,35370,23,T,I,A,{s}" for at, s in states.items()]
    rows = rows_of(log(azure([*tuples, f"{T0},10.0.0.5,10.0.0.2,35371,443,T,O,A,B,,,,"])))
    assert marks(rows) == {"opened": 2, "answered": 2}
    assert (rows["src_bytes"].sum(), rows["dst_packets"].sum()) == (92_900 - 14 * 1052, 847)
    assert (rows["tick"].min(), rows["src_packets"].max()) == (T0, 200)


def gcp(src, src_port, dst, dst_port, size="900"):
    ends = {"src_ip": src, "src_port": src_port, "dest_ip": dst, "dest_port": dst_port}
    times = dict.fromkeys(("start_time", "end_time"), "2023-11-14T22:13:20.123456789Z")
    flow = {"connection": ends | {"protocol": 6}, "reporter": "SRC", **times}
    counts = {"packets_sent": "2", "bytes_sent": size}
    return {"jsonPayload": flow | counts, "resource": {"labels": {"location": "north"}}}


def test_google_clouds_entries(log):
    entries = [gcp("10.0.0.1", 443, "10.0.0.5", 40000), gcp("10.0.0.5", 40000, "10.0.0.1", 443)]
    entries.append({"textPayload": "Started."})
    for text in ("\n".join(map(json.dumps, entries)), json.dumps(entries, indent=2)):
        flows = read_flows(log(text))
        assert flows.select("src_ip", "dst_port", "dst_bytes").rows() == [("10.0.0.5", 443, 900)]
        assert "labels" not in flows
        assert flows["answered"].all()
    probes = (
        json.dumps(gcp("10.0.0.5", 61000, "10.0.0.1", port, "0")) + "\n" for port in range(1, 400)
    )
    assert found(log(*probes)) == [("scan", ["10.0.0.5"])]
