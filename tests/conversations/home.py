"""A made-up site with a cloud, by construction."""

import random
import zlib
from ipaddress import ip_address

from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.judge import Judge
from flowwarden.records import ANSWERED, ICMP, OPENED, UDP, EventKind
from flowwarden.text import SECOND
from tests.network.traffic import CAPTURE, Traffic, _ends

HOUR, DAY = 3600, 86_400
RESOLVER, CAMERA, MASTER, RTU, NEIGHBOUR, LAPTOP = (f"10.0.0.{n}" for n in (1, 2, 3, 4, 5, 6))
CLOUD, MOVED_CLOUD, CONTROLLER = "198.51.100.7", "198.18.3.3", "203.0.113.66"


class Home(Traffic):
    def __init__(self, shows_names=True):
        super().__init__()
        self.shows_names, self.chance = shows_names, random.Random(0)

    def lookup(self, at, client, name, address=None, kind=1, rcode=0, size=80):
        self.flow(at, client, RESOLVER, 53, OPENED | ANSWERED, protocol=UDP)
        if not self.shows_names:
            return
        ends = _ends(client, RESOLVER, 53) | {"protocol": UDP}
        self.event(at, EventKind.DNS_QUESTION, client, name, code=kind, **ends)
        self.event(at, EventKind.DNS_ANSWER, client, name, size, code=rcode, **ends)
        if address:
            self.events[-1] |= {"detail_start": len(self.text), "detail_size": 16}
            self.text += ip_address(f"::ffff:{address}").packed

    def call(self, at, client, address, port=443, name=None):
        if name:
            self.lookup(at, client, name, address)
        self.session(at, client, address, port)

    def beacon(self, start, every, count, address=CONTROLLER, jitter=0.0, client=CAMERA, **more):
        for _ in range(count):
            self.call(start, client, address, **more)
            start += every * self.chance.uniform(1 - jitter, 1 + jitter)
        return self

    def hold(self, start, end, address, port=443, client=CAMERA):
        self.flow(start, client, address, port, OPENED | ANSWERED)
        for at in range(start + 60, end, 60):
            self.flow(at, client, address, port, age=(at - start) * SECOND)
        return self

    def ping(self, at, payload, client=CAMERA, server=CONTROLLER):
        ends = _ends(client, server, 0) | {"protocol": ICMP, "src_port": 8}
        hashed = zlib.crc32(payload[16:])
        self.event(at, EventKind.ECHO, client, value=len(payload), text_hash=hashed, **ends)

    def live(self, start, end, cloud=CLOUD):
        """The camera calls its cloud like a clock, the master polls, and the laptop browses."""
        sites = random.Random(start)
        for at in range(start, end, 300):
            self.call(at, CAMERA, cloud, name="api.camera.example")
            for rtu in (RTU, NEIGHBOUR):
                self.session(at, MASTER, rtu, 502)
            site = sites.randrange(10**6)
            self.call(at, LAPTOP, f"{20 + site % 70}.{site % 251}.0.9", name=f"site{site}.com")
        return self

    def noise(self, size, letters="0123456789abcdef"):
        return "".join(self.chance.choices(letters, k=size))

    def learner(self, model=None, is_told_normal=True):
        judge = Judge(
            model or SiteModel.builtin(), CAPTURE, learning=True, is_told_normal=is_told_normal
        )
        judge.judge_all(self.batches())
        return judge


def found(incidents):
    """New devices, silence and counts are other tests' business."""
    kinds = ("new-conversation", "command-and-control", "tunnel")
    return [(i.kind, i.severity, i.sources, i.targets) for i in incidents if i.kind in kinds]
