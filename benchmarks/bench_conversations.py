"""Control channels and tunnels: found on real devices, and absent from clean traffic.

With `--validation`, only the devices' first three days are used.
"""

import sys
from collections import Counter

import flowwarden
from benchmarks.measure import DATA
from benchmarks.quality import data, ours
from benchmarks.quality.beacon_score import pair_scores
from benchmarks.quality.infections import INFECTIONS, Infection, log_traffic, looked_up
from flowwarden.drills import overlay
from flowwarden.drills.drill_trials import revisions
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.judge import Judge
from flowwarden.records import TCP, Batch, address_text

KINDS = ("new-conversation", "command-and-control", "tunnel", "outage")
MOMENTS = 3  # at which each infection is laid over each device
SET_UPS_LEARNED = 15
CLEAN_LOGS = ("sites/infections/iot23-benign-1.log.xz", "sites/web-proxy")


def seconds_to_find(
    site: data.Site, model: SiteModel, infection: Infection, moment: int, is_named: bool
) -> int | None:
    (device,), clean = site.devices, data.traffic(site.scanned)
    tick = ours.moment_in(clean, f"{device} {infection.name} {moment}")
    channel = ours.laid_over(device, infection.channel(), infection.device, tick)
    laid = overlay.merged([clean, looked_up(channel) if is_named else channel])
    judge = Judge(model, ours.CAPTURE)
    revisions(judge, overlay.between(laid, 0, tick))
    for end in range(tick + 10, tick + 3600, 10):
        for incident in judge.feed(overlay.between(laid, end - 10, end)):
            names_both = device in incident.sources and {*infection.controllers} & {
                *incident.targets
            }
            if incident.kind == "command-and-control" and incident.severity != "low" and names_both:
                return end - tick
    return None


def infections(sites: list[data.Site], models: list[SiteModel]) -> None:
    print("| Infection | Found | Slowest, seconds of traffic |\n|---|--:|--:|")
    for infection in INFECTIONS:
        times = [
            seconds_to_find(site, model, infection, moment, is_named)
            for site, model in zip(sites, models, strict=True)
            for moment in range(MOMENTS)
            for is_named in (False, True)
        ]
        found = [each for each in times if each is not None]
        print(f"| {infection.name} | {len(found)} of {len(times)} | {max(found, default='')} |")


def hidden_in_usual_conversations(sites: list[data.Site], models: list[SiteModel]) -> None:
    """Each infection with the device's busiest peer and port in the place of its controller's."""
    noticed: Counter[str] = Counter()
    for site, model in zip(sites, models, strict=True):
        (device,), clean = site.devices, data.traffic(site.scanned)
        rows = data.traffic(site.learned).activity
        peers = Counter(rows[rows["protocol"] == TCP][["dst_low", "dst_port"]].tolist())
        ((low, port), _), *_ = peers.most_common()
        for infection in INFECTIONS:
            tick = ours.moment_in(clean, infection.name)
            channel = ours.laid_over(device, infection.channel(), infection.device, tick)
            moves = dict.fromkeys(infection.controllers, address_text(0, low))
            channel = overlay.moved_port(overlay.readdressed(channel, moves), infection.port, port)
            told = revisions(Judge(model, ours.CAPTURE), overlay.merged([clean, channel]))
            reasons = [r.feature for each in told if device in each.sources for r in each.reasons]
            noticed["trials"] += 1
            noticed["noticed"] += bool(reasons)
            noticed["without shapes"] += any(
                not r.startswith("conversation_shape") for r in reasons
            )
    print("Inside a usual conversation:", dict(noticed))


def severities(inputs: object, model: SiteModel | None = None) -> Counter[str]:
    found = flowwarden.scan(inputs, model).select("kind", "severity").rows()
    return Counter(f"{severity} {kind if kind in KINDS else 'other'}" for kind, severity in found)


def quiet(sites: list[data.Site], models: list[SiteModel]) -> None:
    counts: dict[str, Counter[str]] = {}
    pairs = zip(sites, models, strict=True)
    counts["Three devices, later days"] = sum(
        (severities(s.scanned, m) for s, m in pairs), Counter()
    )
    counts["Three devices, later days, no model"] = sum(
        (severities(site.scanned) for site in sites), Counter()
    )
    set_ups = counts["Eight devices, last five set-ups"] = Counter()
    for folder in sorted((DATA / "captures/setups").iterdir()):
        files = sorted(folder.iterdir(), key=lambda path: overlay.span(data.traffic(path)))
        set_ups += severities(files[SET_UPS_LEARNED:], flowwarden.learn(files[:SET_UPS_LEARNED]))
    for pattern in ("captures/everyday/*", "captures/dns/normal-*", *CLEAN_LOGS):
        counts[f"{pattern}, no model"] = sum(map(severities, sorted(DATA.glob(pattern))), Counter())
    for name, count in counts.items():
        print(f"{name}: {dict(count) or 'none'}")


def beacon_baseline(sites: list[data.Site]) -> None:
    """Each infection is scored over its whole log, which is far longer than we are given."""
    scores = {}
    for infection in INFECTIONS:
        rows = log_traffic(infection.log).activity
        rows = rows[rows["dst_low"] == infection.channel().activity["dst_low"][0]]
        scores[infection.name.split(",")[0]] = max(pair_scores(Batch(0, rows)))
    lowest = min(scores.values())
    print("Beacon scores:", {name: round(score, 2) for name, score in scores.items()})
    clean = {site.name: [data.traffic(site.scanned)] for site in sites}
    clean |= {name: [log_traffic(name)] for name in CLEAN_LOGS}
    clean["everyday"] = [data.traffic(path) for path in sorted(DATA.glob("captures/everyday/*"))]
    for name, batches in clean.items():
        alerts = sum(score >= lowest for batch in batches for score in pair_scores(batch))
        print(f"{name}: {alerts} clean pairs score {lowest:.2f} or more")


def main() -> None:
    days = data.VALIDATION if "--validation" in sys.argv else data.HELD_OUT
    sites = [site for site in data.sites(days) if len(site.devices) == 1]
    models = [flowwarden.learn(site.learned) for site in sites]
    infections(sites, models)
    hidden_in_usual_conversations(sites, models)
    quiet(sites, models)
    beacon_baseline(sites)


if __name__ == "__main__":
    main()
