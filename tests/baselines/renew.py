"""The incidents of each of the project's recordings, as text. `make baselines` writes them anew.

After a change of behaviour, renew them and read the diff: it is the change as users will see it.
"""

from functools import cache
from pathlib import Path

import flowwarden
from flowwarden.api.scan import find_incidents
from flowwarden.text import rfc3339
from lab.plans import FOLDERS

HERE = Path(__file__).parent
RECORDINGS = {
    f"{name}/{path.name.removesuffix('.pcap.zst')}": path
    for name, folder in FOLDERS.items()
    for path in sorted(folder.glob("*.pcap.zst"))
}


def ordinary_traffic_of(name):
    """The recording from which its site is learned. The drills' site has none."""
    if name.startswith(("water/", "demo/water-")):
        return "demo/water-normal"
    if name.startswith("forgery/"):
        return "train/normal"
    learned = {"demo": "demo/normal", "train": "train/normal", "channels": "train/normal"}
    return learned.get(name.partition("/")[0])


@cache
def model_of(name):
    return flowwarden.learn(RECORDINGS[name])


def baseline(name):
    sections = {"With no model": None}
    if learned := ordinary_traffic_of(name):
        sections[f"After learning {learned}"] = model_of(learned)
    return "\n".join(
        f"# {title}\n" + "".join(map(_block, find_incidents(RECORDINGS[name], model)))
        for title, model in sections.items()
    )


def _block(incident):
    span = "-".join(rfc3339(time)[11:19] for time in (incident.start, incident.end))
    sources = _side(incident.sources, incident.source_count)
    targets = _side(incident.targets, incident.target_count)
    lines = dict.fromkeys([incident.summary, *(reason.text for reason in incident.reasons)])
    details = "".join(f"    {line}\n" for line in (*lines, f"Wireshark: {incident.filter}"))
    return f"{incident.severity} {incident.kind} {span} {sources} -> {targets}\n{details}"


def _side(listed, count):
    return ", ".join(listed) if count <= 5 else f"{count} parties"


if __name__ == "__main__":
    for name in RECORDINGS:
        path = HERE / f"{name}.txt"
        path.parent.mkdir(exist_ok=True)
        path.write_text(baseline(name))
