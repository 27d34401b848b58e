"""Lines appended to a file: JSON Lines, or Suricata EVE alerts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import field_validator

from flowwarden.io.files import check_output
from flowwarden.outputs.destination import Destination, LocalPath, Send
from flowwarden.outputs.line_formats import as_line
from flowwarden.outputs.own_traffic import OwnTraffic
from flowwarden.store.outbox import Queued


class File(Destination):
    path: LocalPath
    format: Literal["jsonl", "eve", "text"] = "jsonl"

    @field_validator("path")
    @classmethod
    def _writable(cls, path: Path) -> Path:
        return check_output(path)

    @contextmanager
    def opened(self, own: OwnTraffic) -> Iterator[Send]:
        """Opened anew for each few lines, so the file can be rotated at any time."""
        with open(self.path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o640)) as file:
            # A power cut or a full disk may have left half a line.
            if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
                file.write(b"\n")

            def send(queued: Queued) -> None:
                file.write(f"{as_line(queued, self.format)}\n".encode())
                file.flush()
                os.fsync(file.fileno())

            yield send
