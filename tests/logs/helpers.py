"""Small logs, and what a source makes of them."""

import numpy as np

from flowwarden.records import ANSWERED, CLOSED, MIDSTREAM, OPENED, REFUSED, address_text
from flowwarden.sources.recognise import open_source

T0 = 1_700_000_000
MARKS = {
    "opened": OPENED,
    "answered": ANSWERED,
    "refused": REFUSED,
    "closed": CLOSED,
    "midstream": MIDSTREAM,
}
ZEEK_ROW = {
    "ts": T0,
    "id.orig_h": "10.0.0.5",
    "id.orig_p": 40000,
    "id.resp_h": "10.0.0.1",
    "id.resp_p": 1883,
    "proto": "tcp",
    "service": "-",
    "duration": 0.5,
    "conn_state": "SF",
    "history": "ShADadFf",
    "orig_pkts": 6,
    "orig_ip_bytes": 600,
    "resp_pkts": 5,
    "resp_ip_bytes": 500,
}
ZEEK_HEADER = "#separator \\x09\n#path\tconn\n#fields\t" + "\t".join(ZEEK_ROW) + "\n"
VPC_HEADER = "srcaddr dstaddr srcport dstport protocol packets bytes start end action\n"
NFDUMP_HEADER = "ts,td,sa,da,sp,dp,pr,flg,ipkt,ibyt\n"
ARGUS_HEADER = (
    "StartTime,Dur,Proto,SrcAddr,Sport,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes,SrcPkts\n"
)


def zeek_line(**changes):
    """The fields of the id are given as orig_h and so on."""
    changes = {name if name in ZEEK_ROW else f"id.{name}": value for name, value in changes.items()}
    return "\t".join(map(str, (ZEEK_ROW | changes).values())) + "\n"


def activity(batches):
    return np.concatenate([batch.activity for batch in batches])


def rows_of(*paths):
    return activity(open_source(paths).batches())


def marks(rows):
    """How many rows have each mark, leaving out those that none has."""
    counts = {name: np.count_nonzero(rows["marks"] & bit) for name, bit in MARKS.items()}
    return {name: count for name, count in counts.items() if count}


def clients(rows):
    return {address_text(*halves) for halves in rows[["src_high", "src_low"]].tolist()}


def in_order(rows):
    return sorted(rows.tolist())
