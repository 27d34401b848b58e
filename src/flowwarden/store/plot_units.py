"""What the axis of a reason's plot measures."""

from flowwarden.incidents.signatures import CELLS
from flowwarden.text import duration


def plot_unit(feature: str, unit: str) -> str:
    """A window's feature is plotted as what the window held, such as "logins in 1 minute"."""
    cell = CELLS.get(feature)
    if cell is None or cell.behaviour.endswith(".open_connections"):
        return unit
    return f"{unit} in {duration(cell.seconds)}".lstrip()
