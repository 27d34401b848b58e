"""A CIC flow's totals as the numbers of the corrected CICIDS2017, under its names.

The published table's oddities are kept, since a model has learned them. The manual lists them.
"""

import numpy as np

from flowwarden.cic.cic_state import BACKWARD, FLAG_NAMES, FORWARD, PER_SECOND, SERIES
from flowwarden.records import ICMP, TCP

Values = dict[str, np.ndarray]


def cic_values(flows: np.ndarray) -> Values:
    """Every column but the flow's name, addresses and time. The order is not the table's."""
    forward, backward = flows["sides"][:, FORWARD], flows["sides"][:, BACKWARD]
    sizes = _joined(forward["sizes"], backward["sizes"])
    duration, protocol = flows["duration"].astype(np.int64), flows["protocol"].copy()
    seconds, flags = duration / PER_SECOND, forward["flags"] + backward["flags"]
    with np.errstate(divide="ignore", invalid="ignore"):
        rates = {
            "Flow Bytes/s": sizes["total"] / seconds,
            "Flow Packets/s": sizes["count"] / seconds,
        }
    lengths = _statistics("Packet Length", sizes)
    return {
        "Src Port": flows["ends"]["src_port"],
        "Dst Port": flows["ends"]["dst_port"],
        "Protocol": protocol,
        "Flow Duration": duration,
        "Total Fwd Packet": forward["sizes"]["count"],
        "Total Bwd packets": backward["sizes"]["count"],
        **rates,
        **lengths,
        "Packet Length Variance": _variance(sizes),
        "Average Packet Size": lengths["Packet Length Mean"],
        **_statistics("Flow IAT", flows["gaps"]),
        **_statistics("Active", flows["active"]),
        **_statistics("Idle", flows["idle"]),
        **_of_side("Fwd", forward, flows["first_reset"][:, FORWARD], seconds, sizes["count"]),
        **_of_side("Bwd", backward, flows["first_reset"][:, BACKWARD], seconds, sizes["count"]),
        **{f"{name} Flag Count": flags[:, bit] for bit, name in enumerate(FLAG_NAMES)},
        "Down/Up Ratio": _ratio(backward["sizes"]["count"], forward["sizes"]["count"]),
        "FWD Init Win Bytes": forward["window"],
        "Bwd Init Win Bytes": backward["window"],
        "Fwd Act Data Pkts": flows["data_packets"],
        "Fwd Seg Size Min": flows["smallest_header"],
        "ICMP Code": np.where(protocol == ICMP, flows["icmp_code"], -1),
        "ICMP Type": np.where(protocol == ICMP, flows["icmp_type"], -1),
        "Total TCP Flow Time": np.where(protocol == TCP, flows["earlier"] + duration, 0),
    }


def _of_side(
    name: str, side: np.ndarray, first_reset: np.ndarray, seconds: np.ndarray, packets: np.ndarray
) -> Values:
    sizes, bulks = side["sizes"], side["bulks"]
    flags = dict(zip(FLAG_NAMES, side["flags"].T, strict=True))
    lengths = _statistics(f"{name} Packet Length", sizes)
    bulk_count, bulk_seconds = np.maximum(bulks["count"], 1), bulks["duration"] / PER_SECOND
    return {
        f"Total Length of {name} Packet": sizes["total"],
        **lengths,
        f"{name} Segment Size Avg": lengths[f"{name} Packet Length Mean"],
        f"{name} IAT Total": side["gaps"]["total"],
        **_statistics(f"{name} IAT", side["gaps"]),
        f"{name} PSH Flags": flags["PSH"],
        f"{name} URG Flags": flags["URG"],
        f"{name} RST Flags": flags["RST"] - first_reset,
        f"{name} Header Length": side["header_bytes"].astype(np.int16),
        f"{name} Packets/s": _ratio(sizes["count"], seconds),
        f"{name} Bytes/Bulk Avg": bulks["bytes"] // bulk_count,
        f"{name} Packet/Bulk Avg": bulks["packets"] // bulk_count,
        f"{name} Bulk Rate Avg": _ratio(bulks["bytes"], bulk_seconds).astype(np.int64),
        f"Subflow {name} Packets": sizes["count"] // packets,
        f"Subflow {name} Bytes": sizes["total"] // packets,
    }


def _joined(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    both = np.empty(len(one), SERIES)
    for name in ("count", "total", "squares"):
        both[name] = one[name] + other[name]
    both["largest"] = np.maximum(one["largest"], other["largest"])
    smallest = (np.where(s["count"], s["smallest"], both["largest"]) for s in (one, other))
    both["smallest"] = np.minimum(*smallest)
    return both


def _statistics(name: str, series: np.ndarray) -> Values:
    return {
        f"{name} Mean": _ratio(series["total"], series["count"]),
        f"{name} Std": np.sqrt(_variance(series)),
        f"{name} Max": series["largest"],
        f"{name} Min": series["smallest"],
    }


def _variance(series: np.ndarray) -> np.ndarray:
    """Over n - 1. Centred in whole numbers first, or long and equal gaps would lose all digits."""
    count, total = np.maximum(series["count"], 1), series["total"]
    whole_mean, rest = np.divmod(total, count)
    centred = series["squares"] - whole_mean * (total + rest)
    return _ratio(centred - rest * rest / count, count - 1)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(len(above)), where=below != 0)
