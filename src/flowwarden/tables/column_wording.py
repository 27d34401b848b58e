"""Names of columns and classes: how they are compared, and listed in messages."""

import re
from collections.abc import Sequence

from flowwarden.text import first_few


def column_key(name: str) -> str:
    """What is left of a column's name without letter case, spaces and punctuation."""
    return re.sub(r"[\s_.-]+", "", name.casefold())


def listed(names: Sequence[str], limit: int = 5) -> str:
    return first_few([name[:60] for name in names[:limit]], limit, len(names))
