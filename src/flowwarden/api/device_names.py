"""The user's own names for their devices."""

import logging
from collections.abc import Mapping
from ipaddress import ip_address

from flowwarden.errors import InputError
from flowwarden.io.files import PathLike
from flowwarden.records import is_mac
from flowwarden.text import counted

NameList = PathLike | Mapping[str, str] | None
ADDRESS_HEADERS = ("address", "ip", "ipaddress")
NAME_HEADERS = ("name", "devicename", "hostname", "device", "host")
log = logging.getLogger("flowwarden")


def read_names(names: NameList) -> dict[str, str]:
    """By address, from a mapping or from a table with an `address` and a `name` column."""
    if names is None:
        return {}
    if not isinstance(names, Mapping):
        return _named_in(names)
    try:
        return {_party(address): str(name) for address, name in names.items() if address and name}
    except ValueError as error:
        raise InputError(f"names: {error}") from error


def _party(address: str) -> str:
    """As incidents write it. A device without IP is given by its MAC address."""
    mac = str(address).lower().replace("-", ":")
    return mac if is_mac(mac) else str(ip_address(address))


def _named_in(path: PathLike) -> dict[str, str]:
    """An inventory often has a row such as `DHCP, laptop`, which must not cost all the others."""
    named, skipped = {}, []
    for address, name in _rows(path):
        try:
            named[_party(address)] = name
        except ValueError:
            skipped.append(f"{address[:40]!r} for {name[:40]!r}")
    if skipped and not named:
        raise InputError(f"{path}: no row has an IP address; the first has {skipped[0]}")
    if skipped:
        rows, some = counted(len(skipped), "row"), ", ".join(skipped[:5])
        log.warning("%s: skipped %s with no IP address: %s.", path, rows, some)
    return named


def _rows(path: PathLike) -> list[tuple[str, str]]:
    from flowwarden.tables.column_wording import column_key, listed
    from flowwarden.tables.table_reading import read_table
    from flowwarden.tables.table_settings import AS_TEXT

    table = read_table([path], settings=AS_TEXT)
    columns = {column_key(name): name for name in table.columns}
    found = [
        next((columns[header] for header in headers if header in columns), None)
        for headers in (ADDRESS_HEADERS, NAME_HEADERS)
    ]
    if None in found:
        raise InputError(
            f"{path}: a list of names needs the column headers `address` and `name`, on its first "
            f"sheet if it is a workbook; it has {listed(table.columns)}"
        )
    return [
        (str(address), str(name))
        for address, name in table.select(found).rows()
        if address and name
    ]
