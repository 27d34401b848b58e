"""Telling flowwarden's own evidence from the captures that it may lie among."""

import re
from pathlib import Path

from flowwarden.io.streams import heads

APPLICATION = b"flowwarden"  # as the section header names its writer
FILE_NAME = re.compile(r"[0-9a-f]{16}\.pcapng")
_SECTION_BYTES = 128


def is_evidence(path: Path) -> bool:
    """Read beside the traffic that it was taken from, it would count that traffic twice."""
    is_named_so = FILE_NAME.fullmatch(path.name) is not None
    return is_named_so and APPLICATION in next(heads(path))[:_SECTION_BYTES]
