"""Damage is counted or refused, and limits hold."""

import gzip
import json
import lzma
import os
import random

import pytest

from benchmarks.generate_logs import WRITERS, connections
from flowwarden import InputError, read_flows, read_mqtt, write_flows
from flowwarden.io import streams
from flowwarden.records import Summary
from flowwarden.sources.following import log_pipe
from flowwarden.sources.logs import line_blocks
from flowwarden.sources.recognise import open_source
from lab.receivers import wait_for
from tests.logs.helpers import T0, ZEEK_HEADER, activity, marks, zeek_line

SITE = connections(40)


def read(path):
    source = open_source(path)
    return marks(activity(source.batches()))["opened"], source.summary


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (zeek_line(orig_h="10.0.0.256"), "source address"),
        (zeek_line(ts="soon"), "time"),
        (zeek_line(ts="1e300"), "time"),
        (zeek_line(resp_p=70000), "id.resp_p is out of range"),
        (zeek_line(orig_pkts="many"), "orig_pkts is not a number"),
        (zeek_line()[:40] + "\n", "fields are not those of the header"),
        (zeek_line()[:40] + zeek_line(), "fields are not those of the header"),
    ],
)
def test_a_damaged_line_is_counted_and_named(log, line, cause):
    opened, summary = read(log(ZEEK_HEADER, zeek_line(), line, zeek_line(ts=T0 + 1)))
    assert (opened, summary.read, summary.skipped.total()) == (2, 3, 1)
    assert "line 5" in summary.unread[0]
    assert cause in summary.unread[0]


@pytest.mark.parametrize("format", WRITERS)
def test_a_log_cut_inside_its_last_record(log, format):
    text = WRITERS[format](SITE)
    _, summary = read(log(text[:-30]))
    assert summary.skipped == {"damaged lines": 1}


@pytest.mark.parametrize("text", ["\udc80", "\ud800\ud800", "\ud83dé"])
def test_half_a_surrogate_pair_loses_no_record(log, text):
    lines = WRITERS["eve"](SITE).splitlines()
    lines = [json.dumps(json.loads(line) | {"note": text}) for line in lines]
    opened, summary = read(log("\n".join(lines), "\n"))
    assert (opened, summary.unread) == (read(log(WRITERS["eve"](SITE)))[0], [])


def test_a_bug_in_reading_a_piped_log_is_raised_and_not_waited_for(monkeypatch):
    monkeypatch.setattr(log_pipe, "layout_of", lambda path: 1 / 0)
    piped = log_pipe.PipedLog(os.devnull, Summary("record"), None)
    with pytest.raises(ZeroDivisionError):
        wait_for(piped.tail)


def test_a_cut_archive_is_read_up_to_the_cut(tmp_path):
    packed = gzip.compress(WRITERS["zeek"](connections(20_000)).encode(), 1)
    (path := tmp_path / "conn.log.gz").write_bytes(packed[: len(packed) * 3 // 4])
    opened, summary = read(path)
    assert 10_000 < opened < 20_000
    assert "cut short" in summary.unread[0]


def test_a_log_that_cannot_be_read_is_never_an_empty_result(log, tmp_path):
    (output := tmp_path / "flows.csv").write_text("as before")
    with pytest.raises(InputError, match="line 4, where the time is missing"):
        write_flows(log(ZEEK_HEADER, zeek_line(ts="XXX")), output)
    assert output.read_text() == "as before"
    alert = '{"timestamp":"2023-11-14T22:13:20.0+0000","flow_id":1,"event_type":"alert"}\n'
    with pytest.raises(InputError, match="only other EVE events"):
        read(log(alert))
    with pytest.raises(InputError, match="has no time: it lacks the field ts"):
        read(log(ZEEK_HEADER.replace("\tts\t", "\twhen\t"), zeek_line()))


def test_a_line_past_the_limit_is_refused(log):
    with pytest.raises(InputError, match="has a line of over 16 MiB"):
        read(log(ZEEK_HEADER, zeek_line(), "x" * (line_blocks.MAX_LINE_BYTES + 1)))


def test_a_decompression_bomb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "FREE_EXPANSION", 1 << 20)
    (path := tmp_path / "conn.log.xz").write_bytes(
        lzma.compress((ZEEK_HEADER + "\n" * (4 << 20)).encode(), preset=1)
    )
    with pytest.raises(InputError, match="expands to over 500 times"):
        read(path)


def test_a_damaged_nfcapd_file_is_refused(tmp_path, program):
    program("nfdump")
    (path := tmp_path / "nfcapd.202311142210").write_bytes(b"\x0c\xa5\x02\x00" + b"\xff" * 300)
    with pytest.raises(InputError, match="nfdump cannot read it"):
        read(path)


@pytest.mark.parametrize("format", WRITERS)
def test_mutated_logs_are_read_or_refused(tmp_path, format):
    dice, clean = random.Random(format), WRITERS[format](SITE).encode()
    pieces = [
        b"",
        b"\0",
        b"\xff",
        b'"',
        b"\n",
        b"\t",
        b",",
        b" ",
        b"-",
        b"9" * 30,
        b"{",
        b"[]",
        b"#",
    ]
    survived = 0
    for _ in range(12):
        data = bytearray(clean)
        for _ in range(dice.choice([2, 15])):
            at = dice.randrange(len(data))
            data[at : at + dice.randrange(6)] = dice.choice(pieces)
        (path := tmp_path / "log").write_bytes(data)
        try:
            survived += read(path)[0] > 20 and read_flows(path).height > 20
        except InputError:
            continue
    assert survived >= 6


def test_asking_a_log_for_what_it_cannot_hold(log):
    path = log(WRITERS["vpc"](SITE))
    with pytest.raises(InputError, match="holds no MQTT messages"):
        read_mqtt(path)
    with pytest.raises(InputError, match="has no packets"):
        read_mqtt(path, per_packet=True)
