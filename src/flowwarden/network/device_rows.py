"""The devices of the site that a judge has met, as rows for the inventory."""

from typing import Any

import numpy as np

from flowwarden.incidents.window_features import FEATURES, MINUTE, ROLES, cell_name
from flowwarden.network.device_judge import NetworkJudge
from flowwarden.network.identities.device_ids import IdentifiedDevice, identify
from flowwarden.network.knowledge import seen_networks
from flowwarden.network.windows.window_state import LONG_AGO
from flowwarden.text import SECOND

MAX_ADDRESSES = 20_000  # the learned ones first, and then those seen last


def device_rows(judge: NetworkJudge) -> list[dict[str, Any]]:
    knowledge, windows = judge.knowledge, judge.windows
    table = windows.devices
    # A group's address, and one that is only called, never sends.
    is_device = (table["is_real"] | (table["baseline"] > 0)) & (table["last_sent"] != LONG_AGO)
    is_device &= seen_networks(knowledge, windows).hold(table["high"], table["low"])
    numbers = np.flatnonzero(is_device)
    order = np.lexsort((-table["last"][numbers], table["baseline"][numbers] == 0))
    devices = identify(numbers[order[:MAX_ADDRESSES]], windows, judge.addresses, knowledge)
    return [_row(device, judge) for device in devices]


def _row(device: IdentifiedDevice, judge: NetworkJudge) -> dict[str, Any]:
    main, spans = device.main, device.spans
    addresses = list(dict.fromkeys([main.address, *(span.address for span in spans)]))
    baseline = main.baseline or max(span.baseline for span in spans)
    row: dict[str, Any] = {
        "id": device.id,
        "address": main.address,
        "addresses": [{"address": span.address, **_seen(span.first, span.last)} for span in spans],
        "mac": device.mac,
        "vlan": device.vlan or None,
        "name": next(filter(None, map(judge.name_of, addresses)), ""),
        **_seen(spans[0].first, max(span.last for span in spans)),
        "known": baseline > 0,
        "usual": _usual(judge.knowledge.limits.usual[baseline]) if baseline else [],
    }
    for address in addresses:
        for key, value in judge.device_facts(address).items():
            if isinstance(value, list):
                earlier = row.get(key, [])
                row[key] = earlier + [each for each in value if each not in earlier]
            else:
                row[key] = row.get(key) or value
    return row


def _seen(first: int, last: int) -> dict[str, int]:
    return {"first_seen": first * SECOND, "last_seen": last * SECOND}


def _usual(peaks: np.ndarray) -> list[dict[str, Any]]:
    return [
        {
            "feature": cell_name(role, feature, MINUTE),
            "text": f"{FEATURES[feature].name.replace('_', ' ')} a minute, as a {ROLES[role]}",
            "value": round(float(peaks[role, feature, MINUTE])),
            "unit": FEATURES[feature].unit,
        }
        for role, feature in np.argwhere(peaks[:, :, MINUTE] >= 1).tolist()
    ]
