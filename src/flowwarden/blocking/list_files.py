"""Plain lists of addresses, for a firewall to poll."""

from contextlib import suppress
from pathlib import Path

from flowwarden.errors import InputError
from flowwarden.io.files import replacing
from flowwarden.io.progress import log


class ListFiles:
    def __init__(self) -> None:
        self._written: dict[Path, str] = {}
        self._failing: dict[Path, str] = {}  # with why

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
                self._failing[path] = str(error)
            else:
                self._written[path] = text
                self._failing.pop(path, None)

    def describe(self, path: Path) -> dict[str, object]:
        """The `addresses` that a list really holds, and the `problem` if it is out of date."""
        if path not in self._failing:
            return {"addresses": self._written.get(path, "").split(), "problem": ""}
        text = ""
        with suppress(OSError):
            text = path.read_text("ascii", "replace")
        problem = f"the list cannot be written ({self._failing[path]})"
        return {"addresses": text.split(), "problem": problem}
