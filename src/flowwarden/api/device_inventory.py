"""`devices`: the inventory, from traffic or from a state folder."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from flowwarden.api.device_names import NameList
from flowwarden.api.site_settings import declare_devices
from flowwarden.errors import IncompleteScan, InputError
from flowwarden.io.files import PathLike, expand, is_frame, replacing
from flowwarden.store.database import open_store
from flowwarden.store.inventory_export import (
    CONVERSATION_COLUMNS,
    DEVICE_COLUMNS,
    conversation_records,
    device_records,
    excel_csv,
)
from flowwarden.store.scope import Scope
from flowwarden.tables.table_writing import check_table_output, write_frames

_TYPES: dict[str, Any] = {
    **dict.fromkeys(("addresses", "offers", "uses", "protocols"), pl.List(pl.String)),
    **dict.fromkeys(("first_seen", "last_seen"), pl.Datetime("us", "UTC")),
    **dict.fromkeys(("vlan", "port"), pl.Int64),
    **dict.fromkeys(("answered", "learned"), pl.Boolean),
}
_TYPES["conversations"] = pl.List(
    pl.Struct(
        {
            name: _TYPES.get(name, pl.String)
            for name in CONVERSATION_COLUMNS
            if name not in DEVICE_COLUMNS or name.endswith("_seen")
        }
    )
)


def devices(
    inputs: Any = None,
    output: PathLike | None = None,
    *,
    state: PathLike | None = None,
    site: str | None = None,
    conversations: bool = False,
    config: PathLike | None = None,
    names: NameList = None,
) -> pl.DataFrame:
    """One row for each device: its addresses, vendor, likely role, services and conversations.

    It needs no model. Where part of the input cannot be read, it raises IncompleteScan, whose
    `incidents` then holds these rows, and writes nothing.

    Args:
        inputs: Captures or flow logs, as for `scan`.
        output: A file to write as well: .csv (made for Excel), .parquet or .jsonl.
        state: The folder of a `watch` or `scan`, in place of `inputs`.
        site: Only this site of that folder.
        conversations: One row for each conversation instead.
        config: The site file, for its networks, names and roles. A state folder keeps the last two.
        names: Your names for devices, as for `scan`.
    """
    if (inputs is None) == (state is None):
        raise InputError("name captures or flow logs, or else a --state folder")
    if state is not None and names is not None:
        raise InputError("a state folder has its names already; give them to `scan` or `watch`")
    if output:
        check_table_output(output, [] if inputs is None or is_frame(inputs) else expand(inputs, []))
    faults: list[str] = []
    with (
        _filled(inputs, state, config, names, faults) as folder,
        closing(open_store(folder)) as store,
    ):
        store.execute("BEGIN")  # one view, whatever `watch` writes meanwhile
        records = list(device_records(store, Scope.of(store, site)))
    columns = CONVERSATION_COLUMNS if conversations else DEVICE_COLUMNS
    records = list(conversation_records(records)) if conversations else records
    frame = pl.from_dicts(records, {name: _TYPES.get(name, pl.String) for name in columns})
    if faults:
        raise IncompleteScan(faults, frame)
    if output and Path(output).suffix.lower() == ".csv":
        with replacing(output) as scratch:
            scratch.write_text("".join(excel_csv(records, columns)), "utf-8")
    elif output:
        write_frames([frame], output)
    return frame


@contextmanager
def _filled(
    inputs: Any, state: PathLike | None, config: PathLike | None, names: NameList, faults: list[str]
) -> Iterator[PathLike]:
    """Traffic goes through a store too, so that both ways give the same inventory."""
    if state is not None:
        declare_devices(state, config)
        yield state
        return
    from flowwarden.api.scan import find_incidents

    with TemporaryDirectory() as folder:
        try:
            find_incidents(inputs, state=folder, config=config, names=names, evidence=False)
        except IncompleteScan as error:
            faults += error.faults
        yield folder
