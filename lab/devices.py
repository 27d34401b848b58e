"""The broker's clients: sensors and subscribers, on paho."""

import json
import math
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event

from paho.mqtt.client import CallbackAPIVersion, Client, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from lab.site import PASSWORD, Quantity, Sensor
from lab.transport import PLAIN, Transport

CYCLE_MESSAGES = 150  # the length of a quantity's slow cycle


def new_client(
    user: str, client_id: str, version: int, topics: list[str], transport: Transport = PLAIN
) -> Client:
    """A client that subscribes to `topics` whenever it has connected."""
    client = Client(
        CallbackAPIVersion.VERSION2,
        client_id,
        protocol=MQTTProtocolVersion(version),
        transport="websockets" if transport.websockets else "tcp",
    )
    client.port = transport.port
    if transport.tls:
        client.tls_set_context(transport.context())
    client.username_pw_set(user, PASSWORD)
    client.reconnect_delay_set(1, 4)
    if topics:
        client.on_connect = lambda *_: client.subscribe([(topic, 0) for topic in topics])
    return client


@contextmanager
def connected(client: Client, broker: str, keep_alive: int = 60) -> Iterator[None]:
    """Keeps a client connected, through restarts of the broker too."""
    client.connect_async(broker, client.port, keep_alive)
    client.loop_start()
    try:
        deadline = time.monotonic() + 10
        while not client.is_connected() and time.monotonic() < deadline:
            time.sleep(0.02)
        yield
    finally:
        client.disconnect()
        client.loop_stop()


def readings(quantity: Quantity, chance: random.Random) -> Iterator[float]:
    """A slow cycle, and noise that remembers its last value."""
    phase, noise = chance.uniform(0, math.tau), 0.0
    while True:
        phase += math.tau / CYCLE_MESSAGES
        noise = 0.8 * noise + chance.gauss(0, 0.06)
        yield quantity.mean + quantity.swing * (math.sin(phase) + noise)


class Device:
    """A running sensor."""

    def __init__(
        self, sensor: Sensor, broker: str, chance: random.Random, transport: Transport = PLAIN
    ) -> None:
        self.sensor = sensor
        self.forge: Callable[[Quantity, float], float] | None = None  # replaces each reading
        self.ready = Event()
        self._broker, self._chance = broker, chance
        self._readings = {q: readings(q, chance) for q in sensor.quantities}
        self._job = chance.randrange(100_000, 800_000)
        commands = [f"commands/{sensor.name}/+"] if sensor.qos and sensor.habit != "sleepy" else []
        self.client = new_client(sensor.name, sensor.client_id, sensor.version, commands, transport)

    def run(self, stopping: Event) -> None:
        if self.sensor.habit == "sleepy":
            self.ready.set()
            for _ in self._moments(stopping):
                with connected(self.client, self._broker, self.sensor.keep_alive):
                    self._publish()
                    stopping.wait(0.2)
            return
        with connected(self.client, self._broker, self.sensor.keep_alive):
            self.ready.set()
            for _ in self._moments(stopping):
                self._publish()

    def next_message(self) -> tuple[str, str]:
        """Its topic and body."""
        self._job += self._chance.randint(1, 9)
        topic = self.sensor.topic.format(serial=self.sensor.serial, job=f"J{self._job}")
        values = {q: next(series) for q, series in self._readings.items()}
        if forge := self.forge:
            values = {q: forge(q, value) for q, value in values.items()}
        if len(values) > 1:
            return topic, json.dumps({q.name: round(v, q.decimals) for q, v in values.items()})
        ((quantity, value),) = values.items()
        return topic, f"{value:.{quantity.decimals}f}"

    def _moments(self, stopping: Event) -> Iterator[None]:
        period, irregular = self.sensor.period, self.sensor.habit == "irregular"
        due = time.monotonic() + self._chance.uniform(0, period)
        while not stopping.wait(max(0, due - time.monotonic())):
            yield
            due += self._chance.expovariate(1 / period) if irregular else period

    def _publish(self) -> None:
        properties = None
        if self.sensor.version == 5:
            properties = Properties(PacketTypes.PUBLISH)
            properties.MessageExpiryInterval = 300
        self.client.publish(*self.next_message(), self.sensor.qos, properties=properties)
