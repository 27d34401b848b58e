"""What other installed packages add, through their entry points."""

from functools import cache
from importlib.metadata import entry_points
from typing import Any

from flowwarden.errors import InputError

_entry_points = cache(entry_points)  # It reads the metadata of every installed package.


def installed(group: str) -> list[Any]:
    """In order of name. One that is broken stops the run, which would otherwise be blind to it."""
    loaded = []
    for entry in sorted(
        _entry_points().select(group=f"flowwarden.{group}"), key=lambda entry: entry.name
    ):
        try:
            loaded.append(entry.load())
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"the plugin {entry.value} cannot be loaded ({error}); mend or uninstall it"
            ) from error
    return loaded
