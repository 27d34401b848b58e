"""The user's own names for their devices."""

from collections.abc import Mapping
from ipaddress import ip_address

from flowwarden.errors import InputError
from flowwarden.io.files import PathLike

NameList = PathLike | Mapping[str, str] | None
ADDRESS_HEADERS = ("address", "ip", "ipaddress")
NAME_HEADERS = ("name", "devicename", "hostname", "device", "host")


def read_names(names: NameList) -> dict[str, str]:
    """By address, from a mapping or from a table with an `address` and a `name` column."""
    if names is None:
        return {}
    place, pairs = ("names", names.items()) if isinstance(names, Mapping) else (names, _rows(names))
    try:
        return {str(ip_address(address)): str(name) for address, name in pairs if address and name}
    except ValueError as error:
        raise InputError(f"{place}: {error}") from error


def _rows(path: PathLike) -> list[tuple[str, str]]:
    from flowwarden.tables.column_wording import column_key
    from flowwarden.tables.table_reading import read_table

    table = read_table([path])
    columns = {column_key(name): name for name in table.columns}
    found = [
        next((columns[header] for header in headers if header in columns), None)
        for headers in (ADDRESS_HEADERS, NAME_HEADERS)
    ]
    if None in found:
        raise InputError(f"{path}: a list of names needs the column headers `address` and `name`")
    return [(address and str(address), name) for address, name in table.select(found).rows()]
