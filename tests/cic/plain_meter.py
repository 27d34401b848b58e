"""The manual's CIC flows, computed plainly: cut packets into flows, then measure each."""

import math
import statistics
from dataclasses import dataclass, field
from itertools import pairwise

SECOND = 1_000_000
FLAGS = {"FIN": 1, "SYN": 2, "RST": 4, "PSH": 8, "ACK": 16, "URG": 32, "ECE": 64, "CWR": 128}


@dataclass
class Sent:
    time: int  # microseconds
    source: tuple[str, int]
    target: tuple[str, int]
    protocol: int
    payload: int = 0
    header: int = 0
    window: int = 0
    flags: frozenset[str] = frozenset()
    icmp: tuple[int, int] = (-1, -1)  # type and code


@dataclass
class Flow:
    source: tuple[str, int]
    target: tuple[str, int]
    connection_start: int
    packets: list[Sent] = field(default_factory=list)

    def is_closed(self):
        """By a reset, or by an acknowledgement after both FINs. The first packet closes nothing."""
        fins = [n for n, p in enumerate(self.packets) if "FIN" in p.flags]
        later = [n for n in fins if n > 0][1:]
        both = [n for n in later if len({self.packets[m].source for m in fins if m <= n}) == 2]
        return any(
            "RST" in p.flags or ("ACK" in p.flags and both and n > both[0])
            for n, p in enumerate(self.packets)
            if n > 0 and n not in fins
        )

    def takes(self, packet):
        first = self.packets[0]
        if packet.time - first.time > 120 * SECOND:
            return False
        if packet.protocol == 1:
            return packet.icmp[0] == first.icmp[0] or packet.icmp[1] == first.icmp[1]
        return not ("SYN" in packet.flags and self.is_closed())


def flows_of(packets):
    flows, latest = [], {}
    for packet in packets:
        key = packet.protocol, frozenset((packet.source, packet.target))
        flow = latest.get(key)
        if not (flow and flow.takes(packet)):
            opens = packet.flags & {"SYN", "ACK"} == {"SYN"}
            if flow and packet.protocol == 6 and not (opens and flow.is_closed()):
                flow = Flow(flow.source, flow.target, flow.connection_start)
            else:
                flow = Flow(packet.source, packet.target, packet.time)
            latest[key] = flow
            flows.append(flow)
        flow.packets.append(packet)
    return [flow for flow in flows if len(flow.packets) > 1]


def described(name, values):
    return {
        f"{name} Mean": statistics.fmean(values or [0]),
        f"{name} Std": statistics.stdev(values) if len(values) > 1 else 0,
        f"{name} Max": max(values, default=0),
        f"{name} Min": min(values, default=0),
    }


def gaps(packets):
    return [after.time - before.time for before, after in pairwise(packets)]


def bulks(flow, sender):
    runs, others_last = [], -1
    for packet in (p for p in flow.packets if p.payload):
        if packet.source != sender:
            others_last = packet.time
        elif runs and others_last <= runs[-1][0].time and packet.time - runs[-1][-1].time <= SECOND:
            runs[-1].append(packet)
        else:
            runs.append([packet])
    return [run for run in runs if len(run) >= 4]


def one_way(name, flow, sender):
    everything = flow.packets
    sent = [p for p in everything if p.source == sender]
    sizes, found = [p.payload for p in sent], bulks(flow, sender)
    seconds = sum(gaps(everything)) / SECOND
    bulk_bytes = sum(p.payload for run in found for p in run)
    bulk_seconds = sum(run[-1].time - run[0].time for run in found) / SECOND
    return {
        f"Total Length of {name} Packet": sum(sizes),
        **described(f"{name} Packet Length", sizes),
        f"{name} Segment Size Avg": statistics.fmean(sizes or [0]),
        f"{name} IAT Total": sum(gaps(sent)),
        **described(f"{name} IAT", gaps(sent)),
        f"{name} PSH Flags": sum("PSH" in p.flags for p in sent),
        f"{name} URG Flags": sum("URG" in p.flags for p in sent),
        f"{name} RST Flags": sum("RST" in p.flags for p in sent if p is not everything[0]),
        f"{name} Header Length": (sum(p.header for p in sent) + 32768) % 65536 - 32768,
        f"{name} Packets/s": len(sent) / seconds if seconds else 0,
        f"{name} Bytes/Bulk Avg": bulk_bytes // len(found) if found else 0,
        f"{name} Packet/Bulk Avg": sum(map(len, found)) // len(found) if found else 0,
        f"{name} Bulk Rate Avg": int(bulk_bytes / bulk_seconds) if bulk_seconds else 0,
        f"Subflow {name} Packets": int(len(sent) == len(everything)),
        f"Subflow {name} Bytes": sum(sizes) // len(everything),
    }


def row_of(flow):
    packets, first = flow.packets, flow.packets[0]
    forward = [p for p in packets if p.source == flow.source]
    backward = [p for p in packets if p.source != flow.source]
    sizes, duration = [p.payload for p in packets], packets[-1].time - first.time
    seconds, begins_forward = duration / SECOND, first.source == flow.source
    pauses = [(a.time, b.time) for a, b in pairwise(packets) if b.time - a.time > 5 * SECOND]
    starts = [first.time, *(end for _, end in pauses)]
    spans = [pause[0] - start for start, pause in zip(starts, pauses, strict=False)]
    (source, source_port), (target, target_port) = flow.source, flow.target
    return {
        "Flow ID": f"{source}-{target}-{source_port}-{target_port}-{first.protocol}",
        "Src IP": source,
        "Src Port": source_port,
        "Dst IP": target,
        "Dst Port": target_port,
        "Protocol": first.protocol,
        "Timestamp": first.time,
        "Flow Duration": duration,
        "Total Fwd Packet": len(forward),
        "Total Bwd packets": len(backward),
        "Flow Bytes/s": sum(sizes) / seconds if seconds else math.inf * sum(sizes),
        "Flow Packets/s": len(packets) / seconds if seconds else math.inf,
        **described("Flow IAT", gaps(packets)),
        **described("Packet Length", sizes),
        "Packet Length Variance": statistics.variance(sizes),
        "Average Packet Size": statistics.fmean(sizes),
        **{f"{flag} Flag Count": sum(flag in p.flags for p in packets) for flag in FLAGS},
        "Down/Up Ratio": len(backward) / len(forward) if forward else 0,
        **one_way("Fwd", flow, flow.source),
        **one_way("Bwd", flow, flow.target),
        "FWD Init Win Bytes": first.window if begins_forward else 0,
        "Bwd Init Win Bytes": backward[-1].window if backward else 0,
        "Fwd Act Data Pkts": sum(p.payload > 0 for p in forward if p is not first),
        "Fwd Seg Size Min": min(p.header for p in forward) if begins_forward else 0,
        **described("Active", [span for span in spans if span]),
        **described("Idle", [end - start for start, end in pauses]),
        "ICMP Type": first.icmp[0],
        "ICMP Code": first.icmp[1],
        "Total TCP Flow Time": packets[-1].time - flow.connection_start
        if first.protocol == 6
        else 0,
    }
