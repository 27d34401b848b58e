"""Names and operations from Zeek's and Suricata's logs."""

import json
import subprocess
from collections import Counter
from ipaddress import IPv6Address

import pytest
from xopen import xopen

from flowwarden import read_flows
from flowwarden.protocols.vocabulary import variant
from flowwarden.records import Effect, EventKind, Sight, address_text
from flowwarden.sources.recognise import open_source
from tests.logs.helpers import T0, ZEEK_HEADER, zeek_line

ENDS = {"ts": T0, "id.orig_h": "10.0.0.5", "id.orig_p": 40000, "id.resp_h": "10.0.0.1"}
LOOKUP = {"id.resp_p": 53, "proto": "udp", "trans_id": 7, "rtt": 1.5, "query": "WWW.Example.org"}
LOOKUP |= {"qtype": 1, "rcode": 0, "answers": ["edge.example.net", "192.0.2.7", "2001:db8::7"]}
HELLO = {"id.resp_p": 443, "server_name": "example.org", "resumed": False, "established": True}
REQUEST = {"id.resp_p": 80, "trans_depth": 1, "method": "GET", "host": "Example.org:8080"}
REQUEST |= {"uri": "/secret", "user_agent": "curl/8", "request_body_len": 0}
WRITE = {"id.resp_p": 502, "func": "WRITE_SINGLE_COIL_EXCEPTION", "exception": "ILLEGAL_FUNCTION"}
RESTART = {"id.resp_p": 20000, "fc_request": "COLD_RESTART", "fc_reply": "RESPONSE", "iin": 0x8001}
SURICATA = """%YAML 1.1
---
outputs:
  - eve-log:
      enabled: yes
      filename: eve.json
      types: [dns, {tls: {extended: yes}}, http, modbus, dnp3]
stream: {midstream: true}
app-layer:
  protocols:
    modbus: {enabled: yes, stream-depth: 0}
    dnp3: {enabled: yes, detection-ports: {dp: 20000}}
"""


def events_of(*paths):
    """As (kind, code, text, detail), each with its record."""
    found = []
    for batch in open_source(paths).batches():
        for event in batch.events:
            text, detail = (
                batch.text[event[f"{span}_start"] :][: event[f"{span}_size"]].tobytes()
                for span in ("text", "detail")
            )
            found.append(((EventKind(event["kind"]).name, event["code"], text, detail), event))
    return found


def as_tsv(row):
    cells = (",".join(v) or "(empty)" if isinstance(v, list) else str(v) for v in row.values())
    return "#fields\t" + "\t".join(row) + "\n" + "\t".join(cells) + "\n"


@pytest.mark.parametrize("written", [as_tsv, lambda row: json.dumps(row) + "\n"])
def test_zeeks_logs_in_one_file(log, written):
    path = log(*(written(ENDS | row) for row in (LOOKUP, HELLO, REQUEST, WRITE, RESTART)))
    found = dict(events_of(path))
    assert set(found) == {
        ("DNS_QUESTION", 1, b"www.example.org", b""),
        ("DNS_ANSWER", 0, b"www.example.org", IPv6Address("::ffff:192.0.2.7").packed),
        ("DNS_ANSWER", 0, b"www.example.org", IPv6Address("2001:db8::7").packed),
        ("DNS_ALIAS", 0, b"edge.example.net", b"www.example.org"),
        ("TLS_HELLO", 0, b"example.org", b""),
        ("HTTP_REQUEST", 0, b"example.org", b"curl/8"),
        *((kind, code, b"", b"") for kind in ("OPERATION", "RESULT") for code in (5, 13)),
    }
    assert [found["RESULT", code, b"", b""]["value"] for code in (5, 13)] == [1, 1]
    assert found["OPERATION", 13, b"", b""]["effect"] == Effect.CONTROL
    assert max(event["tick"] for event in found.values()) == T0 + 1
    assert open_source(path).info.sees == {Sight.DNS, Sight.NAMES, Sight.OPERATIONS}


def test_zeeks_modbus_log_is_the_same_in_both_forms(data):
    tsv, lines = (events_of(data / f"logs/zeek/wrccdc-modbus.{end}.gz") for end in ("log", "json"))
    with xopen(data / "logs/zeek/wrccdc-modbus.log.gz") as log:
        assert sum(facts[0] == "OPERATION" for facts, _ in tsv) == log.read().count("\tREQ\t")
    assert [event.item() for _, event in tsv] == [event.item() for _, event in lines]


def eve(kind, body, ports=(40000, 53), hosts=("10.0.0.5", "10.0.0.1")):
    ends = dict(zip(("src_ip", "dest_ip", "src_port", "dest_port"), hosts + ports, strict=True))
    start = {"timestamp": "2023-11-14T22:13:20.0+0000", "event_type": kind, "proto": "UDP"}
    return json.dumps(start | ends | {kind: body}) + "\n"


@pytest.mark.parametrize(
    "answer",
    [
        {"type": "answer", "rrname": "a.org", "rdata": "192.0.2.7"},
        {"type": "answer", "rrname": "a.org", "grouped": {"A": ["192.0.2.7"]}},
        {"type": "response", "queries": [{"rrname": "a.org"}], "answers": [{"rdata": "192.0.2.7"}]},
    ],
)
def test_each_version_of_eves_dns(log, answer):
    ((facts, event),) = events_of(log(eve("dns", answer, (53, 40000), ("10.0.0.1", "10.0.0.5"))))
    assert facts == ("DNS_ANSWER", 0, b"a.org", IPv6Address("::ffff:192.0.2.7").packed)
    assert address_text(event["src_high"], event["src_low"]) == "10.0.0.5"


def test_eves_enip(log):
    stop = {"service": "Stop", "path": [{"segment_type": "class", "value": 0x8E}]}
    several = {"service": "Multiple Service Packet", "multiple": [stop, {"service": "Write Data"}]}
    denied = {"cip": {"status": "Privilege Violation"}}
    path = log(
        eve("enip", {"request": {"command": "list_identity"}}),
        eve("enip", {"request": {"command": "send_rr_data", "cip": several}}),
        eve("enip", {"request": {"cip": stop}, "response": denied}),
    )
    assert [(*facts[:2], event["area"], event["value"]) for facts, event in events_of(path)] == [
        ("OPERATION", 0x163, 0, 0),
        ("OPERATION", 7, 0x8E, 0),
        ("OPERATION", variant(0x4D, 0x6B), 0x6B, 0),
        ("OPERATION", 7, 0x8E, 0),
        ("RESULT", 7, 0x8E, 0x0F),
    ]


def test_what_eve_does_not_show_is_not_understood(log):
    passed_on = {"service": "Read Data Fragmented", "path": [{"segment_type": "class", "value": 6}]}
    path = log(
        eve("enip", {"request": {"command": "send_rr_data", "cip": passed_on}}),
        eve("enip", {"request": {"command": "send_unit_data"}}),
        *(
            eve("modbus", {"request": {"function_raw": 90, "data": data}})
            for data in ("\\xf7A\\xff\0", "\0" + "8\1" + "\\x90" * 32 + "Z\1" + "0", "\0\\xee")
        ),
    )
    effects = sorted(Effect(event["effect"]).name for _, event in events_of(path))
    assert effects == ["CONTROL", "PROGRAM", "UNKNOWN", "UNKNOWN", "UNKNOWN"]
    list((source := open_source([path])).batches())
    assert source.summary.not_understood == ["The log does not show the effect of 3 requests."]


@pytest.mark.parametrize(
    ("name", "kind", "shown", "field"),
    [
        ("everyday/nintendo.pcap.xz", "DNS_QUESTION", "dns.flags.response==0", "dns.qry.name"),
        ("everyday/nintendo.pcap.xz", "TLS_HELLO", "tls", "tls.handshake.extensions_server_name"),
        ("proto/zeek-wikipedia.pcap", "HTTP_REQUEST", "http.request", "http.host"),
        ("industrial/zeek-modbus-eit.pcap", "OPERATION", "tcp.dstport==502", "modbus.func_code"),
        ("industrial/zeek-dnp3.pcap", "OPERATION", "dnp3.al.func in {1..99}", "dnp3.al.func"),
    ],
)
def test_suricatas_events_agree_with_tshark(data, program, tmp_path, name, kind, shown, field):
    with xopen(data / "captures" / name, "rb") as packed:
        (capture := tmp_path / "capture").write_bytes(packed.read())
    (settings := tmp_path / "suricata.yaml").write_text(SURICATA)
    options = ["-k", "none", "-S", "/dev/null", "--runmode", "single", "-l", tmp_path]
    subprocess.check_output([program("suricata"), "-c", settings, "-r", capture, *options])
    asked = ["-Y", shown, "-T", "fields", "-e", field]
    expected = subprocess.check_output([program("tshark"), "-r", capture, *asked]).split()
    found = [facts for facts, _ in events_of(tmp_path / "eve.json") if facts[0] == kind]
    values = [text or b"%d" % (code & 0xFFFF) for _, code, text, _ in found if text or code]
    assert expected
    assert Counter(values) == Counter(expected)


def test_flows_have_the_names_of_the_logs_beside_them(log, tmp_path):
    lines = [zeek_line(resp_p=53, proto="udp", duration=2), zeek_line(resp_p=443, service="ssl")]
    log(ZEEK_HEADER, *lines, zeek_line(resp_p=80), zeek_line(ts=T0 + 9, resp_p=80), name="conn.log")
    for name, row in {"dns": LOOKUP, "ssl": HELLO, "http": REQUEST}.items():
        log(as_tsv(ENDS | row), name=f"{name}.log")
    flows = read_flows(tmp_path).select("application", "^(dns|tls|http)_.*$").to_dicts()
    assert [[value for value in row.values() if value is not None] for row in flows] == [
        ["www.example.org", 1, 0, "192.0.2.7 2001:db8::7", 1],
        ["tls", "example.org"],
        ["example.org", "curl/8"],
        [],
    ]
