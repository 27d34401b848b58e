"""The running lab: its broker, servers and sensors, and the bursts of ordinary life."""

import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import Self

from lab import names, services
from lab.brokers import Broker
from lab.devices import Device, connected, new_client
from lab.network import GATEWAY, MIRROR, SWITCH, Network, program, stop, why_unavailable
from lab.site import (
    BROKER,
    HISTORIAN,
    INTRUDER,
    LAPTOP,
    PASSWORD,
    SERVER,
    VENDOR,
    WATERWORKS,
    Site,
)
from lab.waterworks import Waterworks

_PORTS = {
    GATEWAY: (services.NTP, services.HTTP, services.OTHER_HTTP, services.ODD_HTTP),
    INTRUDER: (services.ODD_HTTP,),
    SERVER: (services.FTP, services.SSH, services.OTHER_SSH, services.HTTP),
}


class Lab:
    """`with Lab() as lab:` gives a plant whose sensors are connected and publishing."""

    def __init__(self, site: Site | None = None, seed: int = 0, idle: bool = False) -> None:
        self._idle = idle  # Then only the broker runs, until `start_hosts`.
        self.site = site or Site()
        self.addresses = self.site.addresses
        self.network = Network(self.addresses)
        self.seed = seed
        self.stopping = Event()
        self._entrance = self.addresses[self.site.entrance]
        self.devices = {
            sensor.name: Device(
                sensor, self._entrance, self.chance(sensor.name), self.site.transport
            )
            for sensor in self.site.sensors
        }
        self.waterworks = None
        if self.site.has_waterworks:
            self.waterworks = Waterworks(self.addresses, self.spawn, self.chance("water"))
        self._tasks: list[Future] = []
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        if reason := why_unavailable():
            raise RuntimeError(reason)
        with self._cleanup:
            self._folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
            self._cleanup.enter_context(self.network)
            self._cleanup.callback(self.finish_tasks)
            self._broker = Broker(self.network, self._folder, self.site.transport)
            if not self._idle:
                self.start_hosts()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def chance(self, purpose: str) -> random.Random:
        return random.Random(f"{self.seed} {purpose}")

    def spawn(self, host: str, function: Callable[..., object], *arguments: object) -> Future:
        """Run a function on a host. Leaving the lab waits for it, and raises what it raised."""
        self._tasks.append(task := self.network.call(host, function, *arguments))
        return task

    def recording(self, path: Path, host: str | None = None) -> AbstractContextManager[None]:
        return recording(self.network, path, host)

    def restart_broker(self, seconds_down: float = 3) -> None:
        self._broker.stop()
        self.stopping.wait(seconds_down)
        self._broker.start()

    def misdirect_names(self, seconds: float) -> None:
        """The resolver answers every name with its own address, where the devices then retry."""
        gateway = self.addresses[GATEWAY]
        stop(self._resolver)
        self._resolver = names.start_dnsmasq(self.network, only_answer=gateway)
        loops = zip(self.devices, names.CLOUD_NAMES, (0.04, 2, 5), strict=False)
        callers = [
            self.spawn(host, self._call, name, (gateway, 443), pause, seconds)
            for host, name, pause in loops
        ]
        for caller in callers:
            caller.result()
        stop(self._resolver)
        self._resolver = names.start_dnsmasq(self.network)

    def call_vendor(self, host: str, pause: float, seconds: float) -> None:
        """Like a clock, on a port that clouds seldom use."""
        vendor = VENDOR[0], services.ODD_HTTP
        self.spawn(host, self._call, names.CLOUD_NAMES[0], vendor, pause, seconds).result()

    def watch_status_page(self, seconds: float) -> None:
        server = self.addresses[SERVER], services.HTTP
        self.spawn(LAPTOP, self._call, "server", server, 10, seconds).result()

    def look_up_hosts(self, count: int) -> None:
        """An inventory asks for bare host names."""
        for number in range(count):
            name = f"workstation-{number:03}.site1"
            self.spawn(LAPTOP, services.look_up, self.addresses[GATEWAY], name).result()
            self.stopping.wait(1)

    def _call(self, name: str, address: tuple[str, int], pause: float, seconds: float) -> None:
        """The name is looked up at most once a second."""
        for step in range(round(seconds / pause)):
            with suppress(OSError):
                if step % max(round(1 / pause), 1) == 0:
                    services.look_up(self.addresses[GATEWAY], name)
                services.download(address, 64, name)
            self.stopping.wait(pause)

    def download_firmware(self, host: str, size: int = 1_500_000) -> None:
        self.spawn(host, services.look_up, self.addresses[GATEWAY], "updates.example.com").result()
        self.spawn(host, services.download, (VENDOR[0], services.HTTP), size).result()

    def open_dashboard(self, seconds: float = 30) -> None:
        self.spawn(LAPTOP, self._dashboard, seconds).result()

    def administer(self, commands: int = 12) -> None:
        """Someone logs in to the server, mistyping the password once."""
        server = (self.addresses[SERVER], services.SSH)
        self.spawn(LAPTOP, services.log_in, server, ["mistyped", PASSWORD], commands).result()

    def start_hosts(self) -> None:
        self._resolver = names.start_dnsmasq(self.network)
        for host, ports in _PORTS.items():
            for port in ports:
                listener = self.network.call(host, services.listen, port).result()
                self.spawn(host, services.serve, listener, self.stopping)
        for host, device in self.devices.items():
            self.spawn(host, device.run, self.stopping)
        if self.devices:
            self.spawn(HISTORIAN, self._historian)
            for host in (BROKER, HISTORIAN, LAPTOP, *self.devices):
                self.spawn(host, self._chatter, host)
        if self.waterworks:
            self.waterworks.start_controllers(self.stopping)
        if self.waterworks and self.site.is_polled:
            self.waterworks.start_master(self.stopping)
            for host in (LAPTOP, *WATERWORKS):
                self.spawn(host, self._chatter, host)
        for host, device in self.devices.items():
            if not device.ready.wait(30):
                raise RuntimeError(f"the sensor {host} did not start")

    def finish_tasks(self) -> None:
        self.stopping.set()
        for task in self._tasks:
            task.result(timeout=60)

    def _historian(self) -> None:
        topics = ["plant/boiler/+", "plant/meters/+/power", "plant/line/jobs/+", "plant/tank/level"]
        client = new_client(HISTORIAN, HISTORIAN, 4, topics, self.site.transport)
        with connected(client, self._entrance):
            while not self.stopping.wait(40):
                client.publish("commands/pump/speed", "1450", qos=1)

    def _dashboard(self, seconds: float) -> None:
        client_id = f"dashboard-{self.chance(str(time.time())).getrandbits(32):08x}"
        client = new_client(
            LAPTOP, client_id, 5, ["plant/#", "commands/+/speed"], self.site.transport
        )
        services.download((self.addresses[SERVER], services.HTTP), 120_000)
        with connected(client, self._entrance):
            self.stopping.wait(seconds)

    def _chatter(self, host: str) -> None:
        """Now and then: the time, a name, and a word with the vendor's changing addresses."""
        chance, gateway = self.chance(f"chatter {host}"), self.addresses[GATEWAY]
        wait = chance.uniform(1, 64)
        while not self.stopping.wait(wait):
            wait = chance.uniform(60, 68)
            with suppress(OSError):
                services.ask_time(gateway)
                if chance.random() < 0.5:
                    services.look_up(gateway, "status.example.com")
                if chance.random() < 0.3:
                    vendor = (chance.choice(VENDOR), services.HTTP)
                    services.download(vendor, chance.randrange(200, 3_000))


@contextmanager
def recording(network: Network, path: Path, host: str | None = None) -> Iterator[None]:
    """Write what crosses the switch to a pcap file: all of it, or one host's frames."""
    interface = (host, "eth0") if host else (SWITCH, MIRROR)
    options = ("-i", interface[1], "-Z", "root", "-B", 16_384, "-s", 1_600, "-w", path)
    tcpdump = network.start(
        interface[0], program("tcpdump"), *options, stderr=subprocess.PIPE, text=True
    )
    with tcpdump.stderr as messages:
        if "listening" not in (first := messages.readline()):
            raise RuntimeError(f"tcpdump did not start: {first}")
        yield
        time.sleep(1.5)  # The kernel hands over a part-filled block once a second.
        stop(tcpdump)
        if "\n0 packets dropped by kernel" not in (counts := messages.read()):
            raise RuntimeError(f"tcpdump lost packets: {counts}")
