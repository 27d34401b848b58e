"""The engine's exported flows as the tables that `flowwarden.fields` declares."""

from collections.abc import Set
from typing import Any

import numpy as np
import polars as pl

from flowwarden.cic.cic_values import cic_values
from flowwarden.fields import CIC_FIELDS, FLOW_FIELDS, Field, conform
from flowwarden.packets.engine import Exported
from flowwarden.packets.packet import CLIENT, SERVER
from flowwarden.protocols.mqtt.mqtt_state import MAX_CLIENT_ID, TOTALS
from flowwarden.protocols.registry import PROTOCOLS
from flowwarden.records import ANSWERED, MIDSTREAM, REFUSED, TCP, Application, Service
from flowwarden.sources.pcap.name_columns import NAME_TEXTS, name_numbers, name_texts
from flowwarden.sources.pcap.record_columns import ends, indexes, named, number, present, texts
from flowwarden.sources.secrets.logins import secrets_of, without_secrets
from flowwarden.text import SECOND

Columns = dict[str, Any]
_SERVICES = [service.name.lower() if service else None for service in Service]
_FLOW_ID = pl.concat_str("Src IP", "Dst IP", "Src Port", "Dst Port", "Protocol", separator="-")
_TCP_FLAGS = ("fin", "syn", "rst", "psh", "ack", "urg")


def as_table(
    columns: Columns, fields: tuple[Field, ...], only: Set[str] | None = None
) -> pl.DataFrame:
    """A column that is left out is null."""
    frame = pl.DataFrame(columns)
    if only is None:
        return conform(frame, fields)
    nulls = pl.Series([None]).new_from_index(0, frame.height)  # For a few rows a query is slow.
    wanted = (field for field in fields if field.name in only)
    return pl.DataFrame(
        {f.name: frame.get_column(f.name, default=nulls).cast(f.dtype) for f in wanted}
    )


def _wants(only: Set[str] | None, *names: str) -> bool:
    """Text is costly to make, and a trained detector seldom reads any."""
    return only is None or not only.isdisjoint(names)


def wanted_ends(records: np.ndarray, only: Set[str] | None) -> Columns:
    if _wants(only, "src_ip", "dst_ip"):
        return ends(records)
    return {name: number(records[name]) for name in ("src_port", "dst_port")}


def flow_frame(rows: Exported, only: Set[str] | None = None) -> pl.DataFrame:
    flows, totals = rows.flows["flow"], rows.flows["statistics"]
    marks, vlans, is_tcp = (
        flows["marks"].copy(),
        flows["vlans"].max(axis=1),
        flows["protocol"] == TCP,
    )
    start, end = totals["first"].copy(), totals["last"].copy()
    applications = {known.value: known.name.lower() for known in Application if known}
    applications |= {protocol.number: protocol.name for protocol in PROTOCOLS}
    columns = {
        "start": start,
        "end": end,
        "duration": (end - start) / SECOND,
        **wanted_ends(flows["ends"], only),
        "protocol": flows["protocol"],
        "vlan": present(vlans & 0xFFF, vlans > 0),
        "inner_vlan": present(vlans >> 12, vlans > 0xFFF),
        "service": named(_SERVICES, flows["service"]),
        "application": named(list(map(applications.get, range(256))), flows["application"]),
        "answered": marks & ANSWERED != 0,
        "refused": marks & REFUSED != 0,
        "midstream": present(marks & MIDSTREAM != 0, is_tcp),
        **_sizes("src", totals["sides"][:, CLIENT]),
        **_sizes("dst", totals["sides"][:, SERVER]),
        **_gaps(totals, flows["packets"] - 1),
        **{
            f"{flag}_packets": present(totals["flags"][:, bit], is_tcp)
            for bit, flag in enumerate(_TCP_FLAGS)
        },
    }
    columns |= _mqtt_totals(totals, only) | name_numbers(totals["first_name"])
    if _wants(only, *NAME_TEXTS):
        columns |= name_texts(totals["first_name"], rows.text)
    return as_table(columns, FLOW_FIELDS, only)


def _mean_and_deviation(total: np.ndarray, squares: np.ndarray, count: np.ndarray) -> Any:
    divisor = np.maximum(count, 1)
    mean = total / divisor
    return mean, np.sqrt(np.maximum(squares / divisor - mean**2, 0))


def _sizes(side: str, totals: np.ndarray) -> Columns:
    packets, size = totals["packets"].copy(), totals["bytes"].copy()
    spread = {}
    if packets.any():
        spread["min"], spread["max"] = totals["smallest"], totals["largest"]
        spread["mean"], spread["std"] = _mean_and_deviation(size, totals["squares"], packets)
    return {
        f"{side}_packets": packets,
        f"{side}_bytes": size,
        f"{side}_payload_bytes": totals["payload"],
        **{f"{side}_size_{name}": present(values, packets > 0) for name, values in spread.items()},
    }


def _gaps(totals: np.ndarray, count: np.ndarray) -> Columns:
    if not count.any():
        return {}
    mean, deviation = _mean_and_deviation(totals["gap_sum"], totals["gap_squares"], count)
    spread = {
        "min": totals["shortest_gap"],
        "max": totals["longest_gap"],
        "mean": mean,
        "std": deviation,
    }
    return {f"gap_{name}": present(values / SECOND, count > 0) for name, values in spread.items()}


def _client_ids(totals: np.ndarray) -> pl.Series:
    """Without the secrets of their own login."""
    starts = np.arange(len(totals)) * MAX_CLIENT_ID
    ids = texts(totals["client_id"], starts, totals["client_id_size"] - 1)
    indices, masked = np.flatnonzero(totals["repeated"].any(axis=1)), []
    for row in totals[indices]:
        own = row["client_id"][: row["client_id_size"] - 1].tobytes()
        user, password = (own[start:end] for start, end in row["repeated"].reshape(2, 2))
        secrets = secrets_of(user, password, int(row["user_hash"]))
        masked.append(without_secrets(own, secrets).decode(errors="backslashreplace"))
    return ids.scatter(indices, masked) if masked else ids


def _mqtt_totals(all_totals: np.ndarray, only: Set[str] | None) -> Columns:
    """Null for a flow in which no MQTT was seen."""
    seen = all_totals["totals_of"] == Application.MQTT
    if not seen.any():
        return {}
    totals = all_totals["totals"][seen, : TOTALS.itemsize].view(TOTALS).ravel()
    counts = "messages connects refusals subscribes publishes published_bytes violations"
    columns = {
        **{name: totals[name] for name in counts.split()},
        "version": present(totals["version"], totals["version"] > 0),
        "keep_alive": number(totals["keep_alive"] - 1),
    }
    if _wants(only, "mqtt_client_id"):
        columns["client_id"] = _client_ids(totals)
    spread_out = pl.DataFrame(columns).select(pl.all().gather(indexes(seen)))
    return {f"mqtt_{column.name}": column for column in spread_out}


def cic_frame(flows: np.ndarray) -> pl.DataFrame:
    addresses = ends(flows["ends"])
    numbers = {"Timestamp": flows["first"], **cic_values(flows)}
    columns = {name: pl.Series(np.ascontiguousarray(values)) for name, values in numbers.items()}
    columns |= {"Src IP": addresses["src_ip"], "Dst IP": addresses["dst_ip"]}
    # `conform` has a fixed cost, which tells on small captures and live traffic.
    flow_id, *rest = CIC_FIELDS
    frame = pl.DataFrame(
        [columns[field.name].cast(field.dtype).alias(field.name) for field in rest]
    )
    return frame.insert_column(0, frame.select(_FLOW_ID.alias(flow_id.name)).to_series())
