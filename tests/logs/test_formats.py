"""Each format gives the connections that were written in it."""

import gzip
import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.generate_logs import WRITERS, connections
from flowwarden import InputError, read_flows, read_mqtt, write_flows
from flowwarden.records import Sight
from flowwarden.sources.recognise import open_source
from tests.logs.helpers import (
    ARGUS_HEADER,
    NFDUMP_HEADER,
    T0,
    VPC_HEADER,
    ZEEK_HEADER,
    ZEEK_ROW,
    in_order,
    marks,
    rows_of,
    zeek_line,
)

SAME = ["src_ip", "src_port", "dst_ip", "dst_port", "src_packets", "dst_packets"]
SITE = connections(300)


@pytest.mark.parametrize("format", WRITERS)
def test_every_format_gives_the_same_connections(log, format):
    path = log(WRITERS[format](SITE))
    flows = read_flows(path).select(SAME).sort(SAME)
    assert_frame_equal(flows, SITE.select(SAME).sort(SAME), check_dtypes=False)
    rows = rows_of(path)
    assert marks(rows)["opened"] == marks(rows)["answered"] == 300
    for name in ("src_packets", "dst_packets", "src_bytes", "dst_bytes"):
        assert rows[name].sum() == SITE[name].sum()


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
def test_an_export_reads_back(log, tmp_path, ending):
    refused = zeek_line(orig_p=1, conn_state="REJ", history="Sr", orig_pkts=1, resp_pkts=1)
    path = log(ZEEK_HEADER, zeek_line(service="ssh"), refused, zeek_line(orig_p=2, history="Dd"))
    export = tmp_path / f"flows.{ending}"
    assert write_flows(path, export) == 3
    assert_frame_equal(read_flows(export), read_flows(path))
    assert marks(rows_of(export)).items() >= {"answered": 2, "refused": 1, "midstream": 1}.items()


def test_columns_added_to_an_export_are_kept(log, tmp_path):
    flows = read_flows(log(ZEEK_HEADER, zeek_line())).with_columns(Verdict=pl.lit("ok"), line=2.5)
    flows.write_parquet(path := tmp_path / "mine.parquet")
    assert_frame_equal(read_flows(path), flows)


def test_zeek_is_read_by_name_in_any_order_with_extra_columns(log):
    row = {"extra": "x"} | dict(reversed(ZEEK_ROW.items()))
    turned = log("#fields\t", "\t".join(row), "\n", "\t".join(map(str, row.values())), "\n")
    as_json = log(json.dumps(row | {"ts": "2023-11-14T22:13:20.000000Z"}), name="conn.log")
    plain = read_flows(log(ZEEK_HEADER, zeek_line(), name="plain.log"))
    assert plain["start"].dt.epoch("s").item() == T0
    assert_frame_equal(read_flows(turned), plain)
    assert_frame_equal(read_flows(as_json), plain)


def test_zeek_logs_joined_end_to_end_each_follow_their_own_header(log):
    other = "#path\tdns\n#fields\tts\tquery\n1\texample.org\n"
    last = "#fields\tid.resp_h\tid.orig_h\tts\tproto\tconn_state\n10.0.0.9\t10.0.0.8\t5\tudp\tS0\n"
    flows = read_flows(log(ZEEK_HEADER, zeek_line(), other, last))
    assert flows.select("src_ip", "src_packets").rows() == [("10.0.0.5", 6), ("10.0.0.8", None)]


def test_a_record_that_ends_before_it_starts_lasts_no_time(log):
    vpc = log(VPC_HEADER, f"10.0.0.5 10.0.0.1 40000 22 6 3 180 {T0} {T0 - 9} ACCEPT\n")
    zeek = log(ZEEK_HEADER, zeek_line(duration=-3), name="conn.log")
    assert read_flows([vpc, zeek])["duration"].to_list() == [0, 0]


def test_vpc_with_no_header_has_the_default_layout_only(log):
    line = f"2 1234 eni-0a 10.0.0.5 10.0.0.1 40000 22 6 3 180 {T0} {T0} ACCEPT OK\n"
    quiet = [
        f"2 1234 eni-0a - - - - - - - {T0} {T0} - {status}\n" for status in ("NODATA", "SKIPDATA")
    ]
    source = open_source(log(quiet[0], line, quiet[1]))
    assert source.info.resolution == 60
    assert Sight.OPEN_CONNECTIONS not in source.info.sees
    assert (source.summary.read, len(source.summary.skipped)) == (3, 2)
    with pytest.raises(InputError, match="custom fields; add a header"):
        read_flows(log(f"eni-0a 10.0.0.5 10.0.0.1 6 {T0} ACCEPT\n"))


def test_what_a_log_lacks_is_null_and_declared(log):
    path = log("protocol start dstaddr srcaddr\n", f"6 {T0} 10.0.0.1 10.0.0.5\n")
    assert read_flows(path).select("src_ip", "src_port", "src_bytes").row(0) == (
        "10.0.0.5",
        None,
        None,
    )
    assert open_source(path).info.sees == {Sight.ANSWERS}


def test_argus_with_only_total_packets_and_ctu_labels(log):
    header = ARGUS_HEADER.replace("SrcPkts", "Label")
    line = (
        "2011/08/10 09:46:59.607825,1.0,tcp,10.0.0.5,1577,10.0.0.1,https,FSPA_FSPA,9,900,300,{}\n"
    )
    labels = ["flow=From-Botnet-V42-TCP", "flow=From-Normal-V42-Grill", "flow=Background"]
    flows = read_flows(path := log(header, *map(line.format, labels)))
    assert flows["label"].to_list() == ["Botnet", "Normal", None]
    assert flows["detailed_label"].to_list() == labels
    assert flows.select("src_packets", "packets", "dst_bytes").row(0) == (None, 9, 600)
    rows = rows_of(path)
    assert rows["src_packets"].sum() + rows["dst_packets"].sum() == 27


def test_icmp_has_its_type_and_code_in_every_format(log):
    argus = "2023/11/14 22:13:20.000000,0,icmp,10.0.0.5,0x0103,10.0.0.1,0x97af,URH,1,70,70,1\n"
    netflow = "2023-11-14 22:13:20,0,10.0.0.5,10.0.0.1,0,{},ICMP,........,1,56\n"
    lines = {
        "argus": (ARGUS_HEADER, argus),
        "nfdump": (NFDUMP_HEADER, netflow.format(769)),
        "dotted": (NFDUMP_HEADER, netflow.format(3.1)),
        "zeek": (ZEEK_HEADER, zeek_line(proto="icmp", orig_p=3, resp_p=1, resp_pkts=0)),
    }
    for path in (log(*text, name=name) for name, text in lines.items()):
        assert read_flows(path).select("protocol", "src_port", "dst_port").row(0) == (1, 3, 1)
        assert marks(rows_of(path)) == {}, "an ICMP error opens nothing"


def test_nfdumps_newer_csv(log):
    header = "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows\n"
    flows = read_flows(
        log(header, "2023-11-14 22:13:20.250,1.5,6,10.0.0.5,40000,10.0.0.1,22,4,400,1\n")
    )
    assert flows.select(pl.col("end").dt.epoch("ms"), "src_bytes").row(0) == (T0 * 1000 + 1750, 400)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: "Flows of Tuesday\n\n" + text + "\n\n",
        lambda text: text.replace(",", ";").replace("0.020000", "0,020000"),
        lambda text: text.replace("SrcAddr", '"srcaddr"').replace("udp", '"udp"'),
        lambda text: text.replace("2023/11/14 ", "14.11.2023 "),
        lambda text: text.removesuffix("\n"),
    ],
)
def test_a_log_as_people_save_it(log, change):
    text = WRITERS["argus"](SITE)
    assert_frame_equal(read_flows(log(change(text))), read_flows(log(text, name="clean")))


def test_many_small_files_are_one_long_log(tmp_path, log):
    header, *lines = WRITERS["vpc"](SITE).splitlines(keepends=True)
    (folder := tmp_path / "bucket").mkdir()
    for n in range(20):
        (folder / f"{n}.log.gz").write_bytes(
            gzip.compress("".join([header, *lines[n::20]]).encode())
        )
    assert in_order(rows_of(folder)) == in_order(rows_of(log(header, *lines)))


def test_zeek_mqtt_logs(log, tmp_path):
    ends, names = (
        f"{T0}\t10.0.0.5\t40000\t10.0.0.1\t1883",
        "#fields\tts\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p",
    )
    log(
        f"{names}\tproto_version\tclient_id\tconnect_status\n",
        f"{ends}\t3.1.1\tpump\tRefused: not authorized\n",
        name="a",
    )
    log(f"{names}\taction\ttopics\n", f"{ends}\tMQTT::SUBSCRIBE\t#,a\\x2cb\n", name="b")
    log(
        f"{names}\tfrom_client\ttopic\tpayload\tpayload_len\n",
        f"{ends}\tF\tt\tsecret\t6\n",
        name="c",
    )
    messages = read_mqtt(tmp_path)
    assert messages.select("type", "client_id", "from_client", "code", "filters").rows() == [
        ("CONNECT", "pump", True, None, None),
        ("CONNACK", "pump", False, 5, None),
        ("SUBSCRIBE", "pump", True, None, ["#", "a,b"]),
        ("PUBLISH", "pump", False, None, None),
    ]
    assert "secret" not in messages.write_json()
    (batch, *_) = open_source(tmp_path).batches()
    spans = batch.events[["text_start", "text_size"]].tolist()
    assert [bytes(batch.text[at : at + size]) for at, size in spans] == [
        b"pump",
        b"",
        b"#",
        b"a,b",
        b"t",
    ]
    assert batch.events["value"].tolist() == [-1, 5, 0, 0, 6]
