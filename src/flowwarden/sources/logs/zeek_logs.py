"""All of Zeek's logs. In JSON they may share a file or a pipe, so there they are one format."""

import operator
from functools import partial, reduce

import polars as pl

from flowwarden.sources.logs import zeek, zeek_mqtt, zeek_names, zeek_operations
from flowwarden.sources.logs.cells import Cells
from flowwarden.sources.logs.log_format import EVENTS, FLOWS, MESSAGES, LogFormat, shaped

ZEEK_LOGS = (
    zeek.CONN,
    zeek_mqtt.CONNECT,
    zeek_mqtt.PUBLISH,
    zeek_mqtt.SUBSCRIBE,
    zeek_names.DNS,
    zeek_names.SSL,
    zeek_names.HTTP,
    zeek_names.DHCP,
    zeek_operations.MODBUS,
    zeek_operations.DNP3,
)


def _belongs(cells: Cells, log: LogFormat) -> pl.Series:
    """Which records have all the fields of one of the log's signs, addresses aside."""
    shown = (
        reduce(operator.and_, (cells.raw(name).is_not_null() for name in sign.split()[1:]))
        for sign in log.signs
    )
    return reduce(operator.or_, shown)


def _pick(cells: Cells) -> Cells:
    known = reduce(operator.or_, (_belongs(cells, log) for log in ZEEK_LOGS))
    return cells.without(~known, "records of other Zeek logs")


def _each_log(what: str, schema: pl.Schema, cells: Cells) -> pl.DataFrame:
    frames = [
        read(cells.only(own))
        for log in ZEEK_LOGS
        if (read := getattr(log, what)) and (own := _belongs(cells, log)).any()
    ]
    return pl.concat(frames) if frames else shaped(schema, cells).clear()


ZEEK_JSON = LogFormat(
    name="Zeek log",
    signs=(),
    needs={},
    fields=" ".join(dict.fromkeys(name for log in ZEEK_LOGS for name in log.fields.split())),
    nested={name: kind for log in ZEEK_LOGS for name, kind in log.nested.items()},
    pick=_pick,
    flows=partial(_each_log, "flows", FLOWS),
    messages=partial(_each_log, "messages", MESSAGES),
    events=partial(_each_log, "events", EVENTS),
)
