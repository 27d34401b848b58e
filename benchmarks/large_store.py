"""A synthetic state folder of 100,000 incidents and 5,000 devices. It measures speed only."""

import hashlib
import shutil
from contextlib import closing
from itertools import product
from pathlib import Path
from random import Random

from benchmarks.measure import ROOT, WORK
from flowwarden.incidents.incident import SEVERITIES, Incident, Reason, incident_id
from flowwarden.incidents.window_features import FEATURES, SCALES, cell_name
from flowwarden.store.answers import give_answer
from flowwarden.store.connection import Store
from flowwarden.store.database import open_store
from flowwarden.store.stored_devices import save_devices
from flowwarden.store.stored_incidents import save_incidents
from flowwarden.store.total_tables import WHOLE_SITE
from flowwarden.text import SECOND, rfc3339

INCIDENTS, DEVICES, LABELS, DAYS = 100_000, 5_000, 2_000, 30
END = 1_700_000_000 // 3600 * 3600  # seconds
START = END - DAYS * 86_400
BROKER = "10.0.0.1"  # the target of every incident, which is the worst case for its page


def large_store() -> Path:
    schema = (ROOT / "src/flowwarden/store/schema.sql").read_bytes() + Path(__file__).read_bytes()
    folder = WORK / f"state-{hashlib.sha256(schema).hexdigest()[:8]}"
    if not folder.exists():
        unfinished = folder.with_suffix(".part")
        shutil.rmtree(unfinished, ignore_errors=True)
        with closing(open_store(unfinished, create=True)) as store:
            _fill(store, Random(0))
        unfinished.rename(folder)
    return folder


def _fill(store: Store, random: Random) -> None:
    addresses = [BROKER, *(f"10.1.{n // 250}.{n % 250 + 1}" for n in range(DEVICES - 1))]
    save_devices(store, (_device(address, addresses) for address in addresses))
    save_incidents(
        store, (_incident(n, random.choice(addresses[1:]), random) for n in range(INCIDENTS))
    )
    with store.transaction():
        broker = store.value("SELECT number FROM devices WHERE address = ?", BROKER)
        for span, device in product((60, 3600), (WHOLE_SITE, broker)):
            rows = (
                (span, device, start * SECOND, random.randrange(900, 1100) * span)
                for start in range(START, END, span)
            )
            store.executemany(
                "INSERT INTO traffic VALUES (1, ?, ?, ?, ?, 0, 0, 0, 66000, 0, 1)", rows
            )
        store.execute(
            "INSERT INTO links SELECT device, direction, peer, 6, port, '', 900, 90000, 1, "
            "first_seen, last_seen FROM conversations"
        )
        for id, kind in random.sample(
            store.execute("SELECT id, kind FROM incidents").fetchall(), LABELS
        ):
            give_answer(store, [id], "normal" if kind == "unusual" else kind, "benchmark")


def _device(address: str, everyone: list[str]) -> dict[str, object]:
    name = "broker" if address == BROKER else f"sensor-{address.replace('.', '-')}"
    seen = {"first_seen": START * SECOND, "last_seen": END * SECOND}
    calls = [("out", BROKER, 1883), *(("out", f"cloud-{n}.example", 443) for n in range(4))]
    talks = [("in", peer, 1883) for peer in everyone[1:]] if address == BROKER else calls
    return seen | {
        "id": address,
        "address": address,
        "mac": f"00:1b:{int(address.split('.')[2]):02x}:00:00:{int(address.split('.')[3]):02x}",
        "name": name,
        "known": True,
        "usual": [{"feature": cell_name(0, place, 1), "value": 10} for place in range(12)],
        "conversations": [
            seen | {"direction": direction, "peer": peer, "protocol": "tcp", "port": port}
            for direction, peer, port in talks
        ],
        "habits": [seen | {"sort": "topic", "name": f"plant/{name}/level"}],
    }


def _incident(number: int, address: str, random: Random) -> Incident:
    start = (START + (END - START) * number // INCIDENTS) * SECOND
    lead, strength = random.randrange(len(FEATURES)), 10 ** random.uniform(0.2, 2)
    places = [lead, (lead + 1) % len(FEATURES), (lead + 5) % len(FEATURES)]
    features = {
        cell_name(0, place, scale): round(min(FEATURES[place].floor) * strength * (scale + 1))
        for place, scale in product(places, range(len(SCALES)))
    }
    reasons = [_reason(address, name, features[name], start) for name in list(features)[1::4]]
    flow = {"start": rfc3339(start), "src_ip": address, "dst_ip": BROKER, "dst_port": 1883}
    flow |= {"protocol": 6, "community_id": "1:" + "A" * 27 + "="}
    return Incident(
        incident_id(number, address),
        (*FEATURES[lead].kinds, "unusual")[0],
        random.choice(SEVERITIES),
        *(start, start + 20 * SECOND, start + 2 * SECOND),
        reasons[0].text,
        *([address], [BROKER], 1, 1, reasons),
        status="closed",
        filter=f"ip.addr=={address} && ip.addr=={BROKER} && tcp.port==1883",
        flows=[flow | {"src_port": 40_000 + port} for port in range(5)],
        names={address: f"sensor-{address.replace('.', '-')}", BROKER: "broker"},
        device=address,
        features=features,
    )


def _reason(address: str, feature: str, seen: float, start: int) -> Reason:
    text = f"{address} had {seen:,} of {feature} in a minute; its usual is at most 10."
    series = [(start + step * SECOND, seen * step / 8, 0.0, 10.0) for step in range(8)]
    return Reason(feature, seen, 10, text, subject=address, series=series)
