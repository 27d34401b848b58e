"""Containers, compression, pipes and bad files."""

import bz2
import gzip
import lzma
import os
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from xopen import zstd

from flowwarden.errors import InputError
from flowwarden.io import streams
from flowwarden.packets.packet_limits import MAX_BLOCK, MAX_FRAME, MAX_INTERFACES
from flowwarden.sources.pcap import capture_file
from flowwarden.sources.pcap.capture_source import CaptureSource
from tests.packets import build
from tests.packets.build import START, Connection, datagram, ethernet, pcap, pcapng, publish

FRAME = ethernet(datagram())
PACKETS = Connection().login().wait(2).send(*[publish()] * 5).wait(2).close().packets
FORMS = {
    "big-endian": pcap(PACKETS, order=">"),
    "pcapng": pcapng(PACKETS),
    "two sections": pcapng(PACKETS[:6], order=">") + pcapng(PACKETS[6:]),
    "joined with cat": pcap(PACKETS[:6]) + pcap(PACKETS[6:], order=">"),
    "gzip": gzip.compress(pcap(PACKETS)),
    "bzip2": bz2.compress(pcapng(PACKETS)),
    "xz": lzma.compress(pcap(PACKETS)),
    "zstd": zstd.compress(pcap(PACKETS)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("buffer_bytes", [1, 100, 1 << 19])
def test_every_form_gives_the_same(read, form, buffer_bytes):
    reading = read(FORMS[form], buffer_bytes=buffer_bytes)
    assert reading.same_as(read(PACKETS))
    assert reading.summary.lines() == [f"Read {len(PACKETS)} packets; skipped none."]


def option(code, value):
    return struct.pack("<HH", code, len(value)) + value + bytes(-len(value) % 4)


INTERFACES = b"".join(
    [
        build.section(),
        build.interface(1, option(2, b"eth0!") + option(9, b"\x09")),
        build.interface(101, option(9, b"\x8a") + option(14, struct.pack("<q", START))),
        build.interface(127),
        build.block(4, b"names and other blocks are passed over"),
        build.packet_block(START * 10**9 + 7, FRAME),
        build.packet_block(1536, FRAME[14:], index=1),
        build.block(3, struct.pack("<I", len(FRAME)) + FRAME),
        build.packet_block((START + 2) * 10**6, FRAME, index=2),
    ]
)


def test_pcapng_interfaces_have_their_own_links_and_clocks(read):
    reading = read(INTERFACES)
    rows = reading.activity
    assert (rows["last"] - START * 10**9).tolist() == [7, 1_500_000_000]
    assert rows["src_packets"].tolist() == [1, 2]
    assert "link type 127 (IEEE 802.11 with radiotap headers)" in reading.notes


def huge_record(size):
    return pcap([(0, FRAME)]) + struct.pack("<4I", START, 0, size, size) + bytes(99)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"time,value\n1,2\n", "is not a pcap or pcapng capture"),
        (pcap(PACKETS)[:10], "is cut off"),
        (pcap(PACKETS)[:50], "is cut off"),
        (pcapng(PACKETS)[:40], "is cut off"),
        (pcap(PACKETS, link=253), r"link type 253 \(Linux netlink\)"),
        (pcapng(PACKETS, link=4242), "link type 4242"),
        (huge_record(MAX_FRAME + 1), f"is damaged at byte {24 + 16 + len(FRAME)}"),
        (pcapng(PACKETS) + struct.pack("<3I", 5, MAX_BLOCK + 4, 0), "is damaged at byte"),
        (pcapng(PACKETS) + build.packet_block(0, FRAME, index=1), "is damaged at byte"),
        (build.section() + build.interface() * (MAX_INTERFACES + 1), "has more than 4,096"),
        (FORMS["gzip"][:10] + b"\xff" * 99, "is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(read, content, cause):
    with pytest.raises(InputError, match=f"0000.pcap: {cause}"):
        _ = read(content).batches


def test_a_decompression_bomb_is_refused(read, monkeypatch):
    monkeypatch.setattr(streams, "FREE_EXPANSION", 1 << 20)
    with pytest.raises(InputError, match="expands to over"):
        _ = read(bz2.compress(pcap([]) + bytes(1 << 22))).batches


@pytest.mark.parametrize("content", [pcap(PACKETS), pcapng(PACKETS)], ids=["pcap", "pcapng"])
@pytest.mark.parametrize("missing", [1, 60])
def test_a_file_cut_in_its_last_record_gives_the_rest_and_a_warning(read, content, missing):
    reading = read(content[:-missing])
    assert reading.same_as(read(PACKETS[:-1]))
    assert "0000.pcap: is cut off" in reading.summary.unread[0]


def test_a_rotated_file_that_was_only_begun_does_not_stop_the_rest(read):
    reading = read(PACKETS, pcap(PACKETS)[:50])
    assert reading.same_as(read(PACKETS))
    assert "0001.pcap: is cut off" in reading.summary.unread[0]


def test_a_cut_archive_gives_what_it_holds(read):
    reading = read(gzip.compress(pcap(PACKETS * 200), compresslevel=0)[:-30])
    assert reading.summary.read == 200 * len(PACKETS) - 1
    assert "is cut off" in reading.summary.unread[0]


def test_a_capture_without_packets_says_so_and_exports_its_columns(read):
    reading = read([])
    assert "no IP traffic" in reading.notes
    assert reading.flows.schema == read(PACKETS).flows.schema
    assert reading.messages.is_empty()


@pytest.mark.parametrize("form", [pcap, pcapng])
def test_a_pipe_delivers_what_has_arrived(tmp_path, form):
    os.mkfifo(path := tmp_path / "pipe")
    batches = CaptureSource(path).batches()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(next, batches)
        with path.open("wb", buffering=0) as pipe:
            pipe.write(form(PACKETS[:7])[:-9])
            assert first.result(timeout=200).activity["src_packets"].tolist() == [3]
    assert sum(len(batch.events) for batch in batches) == 1


def test_bytes_pushed_one_at_a_time_give_every_frame():
    pipe = capture_file.CapturePipe("a growing file")
    chunks = (chunk for value in FORMS["two sections"] for chunk in pipe.push(bytes([value])))
    frames = [
        data[at : at + size].tobytes()
        for data, f in chunks
        for at, size in f[["offset", "captured"]]
    ]
    assert frames == [frame for _, frame in PACKETS]
    assert not list(pipe.end())
