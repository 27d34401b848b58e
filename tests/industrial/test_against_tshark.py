"""Requests by function code, on the public captures."""

import subprocess
from collections import Counter

import polars as pl
from xopen import xopen

from flowwarden import read_operations

PROTOCOLS = ["bacnet", "coap", "dnp3", "enip", "iec104", "modbus", "s7"]
FIELDS = [
    *(
        "tcp.dstport",
        "modbus.func_code",
        "dnp3.al.func",
        "s7comm.header.rosctr",
        "s7comm.param.func",
    ),
    *(
        "s7comm.param.userdata.type",
        "s7comm.param.userdata.funcgroup",
        "s7comm.param.userdata.subfunc",
    ),
    *("iec60870_asdu.typeid", "iec60870_asdu.causetx", "cip.service", "enip.command", "coap.code"),
    *("bacapp.type", "bacapp.confirmed_service", "bacapp.unconfirmed_service", "bvlc.function"),
]
# What flowwarden counts more (+) or less (-) than tshark.
DIFFERENCES = {
    # A cold restart that the outstation acknowledged before the capture shows it. tshark calls it a
    # spurious retransmission and passes it over, but its bytes are there only once.
    "qut-dnp3-injection": {("dnp3", 13): +1},
    # A man in the middle sends other bytes under the same sequence numbers, such as a freeze in
    # place of a read. tshark takes those for retransmissions.
    "qut-dnp3-mitm": {("dnp3", 0): +2, ("dnp3", 1): +23, ("dnp3", 8): +3},
}


def requests_in(fields):
    if fields["tcp.dstport"] == [502]:
        yield from (("modbus", code) for code in fields["modbus.func_code"])
    yield from (("dnp3", code) for code in fields["dnp3.al.func"] if code < 129)
    if 1 in fields["s7comm.header.rosctr"]:
        yield from (("s7", code) for code in fields["s7comm.param.func"])
    user_data = (
        fields[f"s7comm.param.userdata.{name}"] for name in ("type", "funcgroup", "subfunc")
    )
    yield from (
        ("s7", 256 * group + sub) for role, group, sub in zip(*user_data, strict=False) if role == 4
    )
    units = zip(fields["iec60870_asdu.typeid"], fields["iec60870_asdu.causetx"], strict=False)
    yield from (("iec104", kind) for kind, cause in units if kind >= 45 and cause in (5, 6, 8))
    yield from (("enip", code) for code in fields["cip.service"] if code < 128)
    if fields["tcp.dstport"] == [44_818]:
        yield from (("enip", 256 + code) for code in fields["enip.command"] if code < 0x6F)
    if fields["bacapp.type"] == [0]:
        yield "bacnet", fields["bacapp.confirmed_service"][0]
    yield from (("bacnet", 256 + code) for code in fields["bacapp.unconfirmed_service"])
    yield from (
        ("bacnet", 512 + code) for code in fields["bvlc.function"] if code in (1, 2, 5, 6, 8)
    )
    yield from (("coap", code) for code in fields["coap.code"] if 0 < code < 32)


def tshark_counts(path, program):
    """A million frames of GOOSE and NTP would keep tshark busy, so tcpdump leaves them out."""
    with xopen(path, "rb", threads=0) as file:
        command = [program("tcpdump"), "-r-", "-w-", "tcp or (udp and not portrange 123-138)"]
        kept = subprocess.run(command, input=file.read(), capture_output=True, check=True).stdout
    command = [program("tshark"), "-nr-", "-Tfields", *(f"-e{field}" for field in FIELDS)]
    lines = subprocess.run(command, input=kept, capture_output=True, check=True).stdout.splitlines()
    counts = Counter()
    for line, times in Counter(lines).items():
        cells = ([int(n, 0) for n in cell.split(b",") if n] for cell in line.split(b"\t"))
        counts.update(list(requests_in(dict(zip(FIELDS, cells, strict=True)))) * times)
    return counts


def test_requests_by_function_code(data, program):
    paths = sorted((data / "captures/industrial").glob("*.pcap*"))
    differences, protocols = {}, set()
    for path in paths:
        counts = Counter(
            read_operations(path)
            .filter(pl.col("protocol").is_in(PROTOCOLS))
            .select("protocol", "code")
            .rows()
        )
        protocols |= {protocol for protocol, _ in counts}
        counts.subtract(tshark_counts(path, program))
        if different := {key: count for key, count in counts.items() if count}:
            differences[path.name.partition(".")[0]] = different
    assert len(paths) > 25 and sorted(protocols) == PROTOCOLS
    assert differences == DIFFERENCES
