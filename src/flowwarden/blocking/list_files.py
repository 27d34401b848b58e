"""Plain lists of addresses, for a firewall to poll."""

from pathlib import Path

from flowwarden.errors import InputError
from flowwarden.io.files import replacing
from flowwarden.io.progress import log


class ListFiles:
    def __init__(self) -> None:
        self._written: dict[Path, str] = {}
        self._failing: set[Path] = set()

    def write(self, lists: dict[Path, list[str]]) -> None:
        """Each is replaced whole, and only if it differs. One that is left out is emptied."""
        for path in lists.keys() | self._written.keys():
            text = "".join(f"{address}\n" for address in sorted(set(lists.get(path, ()))))
            if self._written.get(path) == text and (path not in lists or path.exists()):
                continue
            try:
                with replacing(path) as scratch:
                    scratch.write_text(text, "ascii")
            except (InputError, OSError) as error:
                if path not in self._failing:
                    log.warning(
                        "The list of blocks is out of date until this is mended: %s.", error
                    )
                self._failing.add(path)
            else:
                self._written[path] = text
                self._failing.discard(path)
