"""Who is on the lab's network, and what each sensor publishes."""

import random
from dataclasses import dataclass, replace

from lab.network import GATEWAY
from lab.transport import PLAIN, Transport

BROKER, SERVER, HISTORIAN, LAPTOP, INTRUDER = "broker", "server", "historian", "laptop", "intruder"
PROXY = "proxy"
MASTER, TANK, WELL, DOSING, PUMPS = "master", "tank-plc", "well-rtu", "dosing-plc", "pumps-rtu"
WATERWORKS = (MASTER, TANK, WELL, DOSING, PUMPS)
PASSWORD = "made-up-for-the-lab"  # of every user; a host's user name is its own name
# Addresses that the gateway answers for.
VENDOR = ("198.51.100.10", "198.51.100.11", "198.51.100.12")
STRANGER = "198.51.100.200"


@dataclass(frozen=True)
class Quantity:
    name: str
    mean: float
    swing: float  # of its slow cycle; the noise is a tenth of this
    decimals: int = 1


@dataclass(frozen=True)
class Sensor:
    name: str
    topic: str  # {serial} is the device's own; {job} is new in every message
    period: float  # seconds
    quantities: tuple[Quantity, ...]  # one is sent as a plain number, several as JSON
    qos: int = 0
    version: int = 4  # 4 is MQTT 3.1.1
    keep_alive: int = 60
    habit: str = "steady"  # "irregular": at random times; "sleepy": connects for each message
    serial: str = ""

    @property
    def client_id(self) -> str:
        return f"{self.name}-{self.serial}"


_Q = Quantity
SENSORS = (
    Sensor("boiler", "plant/boiler/temperature", 1, (_Q("temperature", 72, 3),)),
    Sensor("pressure", "plant/boiler/pressure", 2, (_Q("pressure", 4.2, 0.3, 2),), qos=1),
    Sensor("tank", "plant/tank/level", 3, (_Q("level", 55, 12),), version=5, keep_alive=30),
    Sensor("pump", "plant/pump/state", 2, (_Q("flow", 31, 4), _Q("current", 6.5, 0.8, 2)), qos=1),
    Sensor(
        "meter",
        "plant/meters/{serial}/power",
        5,
        (_Q("volts", 230, 2), _Q("amps", 14, 3, 2), _Q("hertz", 50, 0.04, 3)),
        qos=2,
        version=5,
    ),
    Sensor("vibration", "plant/pump/vibration", 0.5, (_Q("velocity", 2.8, 0.4, 2),)),
    Sensor(
        "climate",
        "plant/hall/{serial}/climate",
        10,
        (_Q("temperature", 21, 1), _Q("humidity", 48, 5, 0)),
        version=5,
        keep_alive=120,
    ),
    Sensor("scale", "plant/line/jobs/{job}", 6, (_Q("grams", 500, 4),), qos=1, habit="irregular"),
    Sensor("door", "plant/hall/door", 45, (_Q("angle", 45, 30, 0),), 2, 4, 15, "irregular"),
    Sensor("air", "plant/hall/co2", 30, (_Q("ppm", 620, 80, 0),), qos=1, habit="sleepy"),
)


@dataclass(frozen=True)
class Site:
    """The same number gives the same addresses, serial numbers and rates."""

    number: int = 1  # the network is 10.NUMBER.0.0/24
    pace: float = 1  # sensors publish this many times as often
    sensor_count: int = len(SENSORS)  # with none, the historian is silent too
    has_waterworks: bool = False
    is_polled: bool = True  # Otherwise the waterworks' master is off.
    transport: Transport = PLAIN

    @property
    def sensors(self) -> list[Sensor]:
        chance = random.Random(self.number)
        return [
            replace(
                sensor,
                serial=f"{chance.getrandbits(32):08X}",
                period=sensor.period * chance.choice((1, 1, 1.5, 2)) / self.pace,
            )
            for sensor in SENSORS[: self.sensor_count]
        ]

    @property
    def entrance(self) -> str:
        """The host that the broker's clients connect to."""
        return PROXY if self.transport.proxy else BROKER

    @property
    def addresses(self) -> dict[str, str]:
        hosts = {GATEWAY: 1, BROKER: 10, SERVER: 11, HISTORIAN: 12, LAPTOP: 50, INTRUDER: 66}
        hosts |= {sensor.name: 101 + place for place, sensor in enumerate(self.sensors)}
        if self.transport.proxy:
            hosts[PROXY] = 5
        if self.has_waterworks:
            hosts |= {host: 20 + place for place, host in enumerate(WATERWORKS)}
        return {host: f"10.{self.number:d}.0.{last}" for host, last in hosts.items()}
