"""The running waterworks: its controllers, the master that polls them, and its people."""

import socket
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from random import Random
from threading import Event, Lock

import c104
import snap7
from pymodbus.client import ModbusTcpClient

from lab import controllers
from lab.site import DOSING, LAPTOP, MASTER, PASSWORD, PUMPS, TANK, WELL
from lab.water_process import WaterProcess

POLL_SECONDS = 1
PATIENCE = 20  # seconds; the lab may share a busy machine
_CONTROLLERS = {
    TANK: controllers.run_tank,
    WELL: controllers.run_well,
    DOSING: controllers.run_dosing,
    PUMPS: controllers.run_pumps,
}


def modbus_client(address: str) -> ModbusTcpClient:
    return ModbusTcpClient(address, timeout=PATIENCE, retries=0)


@contextmanager
def s7_client(address: str) -> Iterator[snap7.Client]:
    client = snap7.Client().connect(address, 0, 2)
    try:
        yield client
    finally:
        client.disconnect()


def ask_to_restart(address: str, passwords: Iterable[str]) -> None:
    """BACnet's ReinitializeDevice, once with each password."""
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(PATIENCE)
        for invoke, password in enumerate(passwords):
            head = bytes([0, 5, invoke % 256, 20, 0x09, 1, 0x1D, 1 + len(password), 0])
            client.sendto(
                controllers.bacnet(head + password.encode()), (address, controllers.BACNET)
            )
            client.recv(1_500)


class Waterworks:
    """`spawn` runs a function on a host, as `Lab.spawn` does."""

    def __init__(
        self, addresses: dict[str, str], spawn: Callable[..., Future], chance: Random
    ) -> None:
        self._addresses, self._spawn, self._chance = addresses, spawn, chance
        self.process = WaterProcess(chance)
        self.turn = Lock()  # for the master's connections, which take one request at a time
        self._switching = Lock()  # c104 takes no command while it waits for the last one to end
        self.tank = modbus_client(addresses[TANK])

    def start_controllers(self, stopping: Event) -> None:
        self._spawn(TANK, self.process.run, stopping)
        for host, run in _CONTROLLERS.items():
            self._start(host, run, self.process, stopping=stopping)

    def start_master(self, stopping: Event) -> None:
        self._start(MASTER, self._poll, stopping=stopping)

    def set_stop_level(self) -> None:
        level = self._chance.choice((3_100, 3_200, 3_300))
        with self.turn:
            self.tank.write_register(controllers.STOP_LEVEL, level)

    def set_dose(self) -> None:
        dose = bytearray(struct.pack("!f", self._chance.choice((0.45, 0.5, 0.55))))
        with self.turn:
            self._dosing.db_write(controllers.DOSING_BLOCK, controllers.DOSE_AT, dose)

    def switch_booster(self) -> None:
        with self._switching:
            self._booster.value = not self._booster.value
            self._booster.transmit(c104.Cot.ACTIVATION)

    def inspect_dosing(self) -> None:
        """The engineer looks at a controller from the laptop."""

        def look() -> None:
            with s7_client(self._addresses[DOSING]) as client:
                client.get_order_code()
                client.list_blocks()
                client.db_read(controllers.DOSING_BLOCK, 0, 8)

        self._spawn(LAPTOP, look).result()

    def refresh_outputs(self, cycles: int) -> None:
        """The master writes every output of the tank in each cycle, changed or not."""
        for _ in range(cycles):
            for coil in range(controllers.COILS):
                with self.turn:
                    self.tank.write_coil(coil, False)
            time.sleep(5 * POLL_SECONDS)

    def restart_dosing(self) -> None:
        def restart() -> None:
            with s7_client(self._addresses[DOSING]) as client:
                client.plc_stop()
                client.plc_hot_start()

        self._spawn(LAPTOP, restart).result()

    def start_ventilation(self, idle_seconds: float) -> None:
        self._spawn(PUMPS, controllers.run_ventilation, idle_seconds)

    def restart_ventilation(self) -> None:
        """The engineer mistypes the password twice."""
        passwords = "mistyped", "mistyped again", PASSWORD
        self._spawn(LAPTOP, ask_to_restart, self._addresses[PUMPS], passwords).result()

    def identify_units(self, units: int) -> None:
        """The engineer asks some units behind one address what they are, and then reads them."""

        def look() -> None:
            with modbus_client(self._addresses[WELL]) as well:
                for unit in range(1, units + 1):
                    well.read_device_information(device_id=unit)
                    well.read_input_registers(0, count=2, device_id=unit)

        self._spawn(LAPTOP, look).result()

    def _start(self, host: str, run: Callable[..., None], *given: object, stopping: Event) -> None:
        ready = Event()
        task = self._spawn(host, run, *given, ready, stopping)
        task.add_done_callback(lambda _: ready.set())
        if not ready.wait(PATIENCE) or task.done():
            raise RuntimeError(f"the {host} did not start") from task.exception(0)

    def _poll(self, ready: Event, stopping: Event) -> None:
        with (
            self.tank as tank,
            modbus_client(self._addresses[WELL]) as well,
            s7_client(self._addresses[DOSING]) as self._dosing,
            self._telecontrol(),
        ):
            ready.set()
            rounds = 0
            while not stopping.wait(POLL_SECONDS):
                rounds += 1
                with self.turn:
                    tank.read_input_registers(0, count=4)
                    if rounds % 5 == 0:
                        tank.read_holding_registers(0, count=2)
                        well.read_input_registers(0, count=2)
                        self._dosing.db_read(controllers.DOSING_BLOCK, 0, 8)
                    if rounds % 15 == 0:
                        tank.read_coils(0, count=2)

    @contextmanager
    def _telecontrol(self) -> Iterator[None]:
        client = c104.Client(tick_rate_ms=500)
        station = client.add_connection(self._addresses[PUMPS]).add_station(controllers.STATION)
        for point in (controllers.CURRENT_POINT, controllers.FLOW_POINT):
            station.add_point(point, c104.Type.M_ME_NC_1)
        self._booster = station.add_point(controllers.BOOSTER_POINT, c104.Type.C_SC_NA_1)
        client.start()
        try:
            yield
        finally:
            client.stop()
