"""Names of columns and classes: how they are compared, and listed in messages."""

import re
from collections.abc import Sequence

from flowwarden.text import first_few

_OF_NAMES = re.compile(
    r"(?:sensor|tag|point|channel|device|node|station|asset|machine|meter)(?:id)?"
    r"|.*(?:name|serial|[\s_.-]id)|id"
)


def column_key(name: str) -> str:
    """What is left of a column's name without letter case, spaces and punctuation."""
    return re.sub(r"[\s_.-]+", "", name.casefold())


def may_hold_names(header: str) -> bool:
    """Whether a column is called as one of names or ids, which may look like numbers."""
    words = re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", header).casefold()
    return bool(_OF_NAMES.fullmatch(words))


def listed(names: Sequence[str], limit: int = 5) -> str:
    return first_few([name[:60] for name in names[:limit]], limit, len(names))
