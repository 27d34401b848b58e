"""Requests in MMS, GOOSE, OPC UA and DCP, on public captures and on the lab's real stacks.

tshark has no dissector for S7comm-plus.
"""

import subprocess
from collections import Counter
from pathlib import Path

from xopen import xopen

from flowwarden import read_operations
from flowwarden.protocols.opcua.opcua_vocabulary import OPCUA_VOCABULARY

LAB = Path(__file__).parents[2] / "lab" / "recordings" / "substation"
PUBLIC = ("goose*", "mms*", "opcua*", "profinet*", "siemens*")
FIELDS = [
    *("mms.confirmedServiceRequest", "opcua.servicenodeid.numeric", "goose.stNum"),
    *("pn_dcp.service_id", "pn_dcp.service_type"),
]


def tshark_counts(path, program):
    command = [program("tshark"), "-nr-", "-Tfields", *(f"-e{field}" for field in FIELDS)]
    with xopen(path, "rb", threads=0) as file:
        done = subprocess.run(command, input=file.read(), capture_output=True, check=True)
    counts = Counter()
    for line in done.stdout.splitlines():
        mms, opcua, goose, dcp, is_response = (
            [int(n, 0) for n in cell.split(b",") if n] for cell in line.split(b"\t")
        )
        counts.update(("mms", code) for code in mms)
        counts.update(("opcua", code) for code in opcua if code in OPCUA_VOCABULARY.operations)
        counts.update(("goose", 1) for _ in goose)
        counts.update(("profinet", code) for code in dcp if is_response == [0])
    return counts


def differences(paths, program):
    found, protocols = {}, set()
    for path in paths:
        rows = read_operations(path).select("protocol", "code").rows()
        # MMS's codes from 256 open and close a session, and are no confirmed services.
        counts = Counter(
            (name, code)
            for name, code in rows
            if name in ("goose", "opcua", "profinet") or (name == "mms" and code < 256)
        )
        protocols |= {name for name, _ in counts}
        counts.subtract(tshark_counts(path, program))
        found |= {(path.name, *key): count for key, count in counts.items() if count}
    return found, protocols


def test_public_captures(data, program):
    paths = [p for name in PUBLIC for p in (data / "captures/more-protocols").glob(f"{name}.xz")]
    assert differences(paths, program) == ({}, {"mms", "goose", "opcua", "profinet"})


def test_the_labs_stacks(program):
    assert differences([LAB / "attacked.pcap.zst"], program) == ({}, {"mms", "goose", "opcua"})
