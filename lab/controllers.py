"""The waterworks' controllers: servers on pymodbus, python-snap7 and c104 (lib60870)."""

import asyncio
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from threading import Event

import c104
import snap7
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from lab.site import PASSWORD
from lab.water_process import WaterProcess

MODBUS, S7, IEC104, BACNET = 502, 102, 2404, 47_808
READ_INPUTS, ANY_UNIT = 4, 0
START_LEVEL, STOP_LEVEL = 0, 1  # the tank's holding registers
COILS, DRAIN_VALVE = 16, 1  # the valve is one of them
DOSING_BLOCK, DOSE_AT = 1, 4  # the data block has the chlorine found, then the dose wanted
STATION, CURRENT_POINT, FLOW_POINT, BOOSTER_POINT = 1, 101, 102, 201


def run_tank(process: WaterProcess, ready: Event, stopping: Event) -> None:
    def measure() -> list[float]:
        flows = (process.measured(10 * flow, 3) for flow in (process.inflow, process.outflow))
        return [process.reported_level(), *flows, process.outlet_pressure()]

    def set_levels(address: int, values: list[int]) -> None:
        for register, value in enumerate(values, address):
            if register in (START_LEVEL, STOP_LEVEL):
                setattr(process, ("start_level", "stop_level")[register], value)

    settings = [process.start_level, process.stop_level]
    asyncio.run(_serve_modbus(measure, settings, set_levels, ready, stopping))


def run_well(process: WaterProcess, ready: Event, stopping: Event) -> None:
    def measure() -> list[float]:
        return [process.measured(8_400 - 9 * process.inflow, 6), process.measured(112, 1)]

    asyncio.run(_serve_modbus(measure, [0, 0], lambda *_: None, ready, stopping))


async def _serve_modbus(
    measure: Callable[[], list[float]],
    settings: list[int],
    on_write: Callable[[int, list[int]], None],
    ready: Event,
    stopping: Event,
) -> None:
    async def act(code: int, _: int, address: int, __: int, registers: list, written: list) -> None:
        if code == READ_INPUTS:
            values = [round(value) for value in measure()]
            registers[: len(values)] = values
        elif written and not isinstance(written[0], bool):
            on_write(address, written)

    bits = [[SimData(0, COILS, False, DataType.BITS)] for _ in range(2)]
    words = [[SimData(0, 1, each, DataType.REGISTERS)] for each in (settings, [0] * 8)]
    device = SimDevice(ANY_UNIT, (*bits, *words), action=act)
    server = ModbusTcpServer(device, address=("", MODBUS))
    await server.serve_forever(background=True)
    ready.set()
    await asyncio.to_thread(stopping.wait)
    await server.shutdown()


def run_dosing(process: WaterProcess, ready: Event, stopping: Event) -> None:
    block = bytearray(struct.pack("!ff", 0.5, 0.5))
    server = snap7.Server(log=False)
    server.register_area(snap7.SrvArea.DB, DOSING_BLOCK, block)
    server.start(S7)
    ready.set()
    while not stopping.wait(1):
        (dose,) = struct.unpack_from("!f", block, DOSE_AT)
        struct.pack_into("!f", block, 0, process.measured(dose, 0.01))
    server.stop()


def run_pumps(process: WaterProcess, ready: Event, stopping: Event) -> None:
    server = c104.Server(port=IEC104, tick_rate_ms=500)
    station = server.add_station(STATION)
    current, flow = (
        station.add_point(point, c104.Type.M_ME_NC_1, report_ms=3_000)
        for point in (CURRENT_POINT, FLOW_POINT)
    )
    station.add_point(BOOSTER_POINT, c104.Type.C_SC_NA_1)
    server.start()
    ready.set()
    while not stopping.wait(0.5):
        current.value = float(round(process.pump_current(), 1))
        flow.value = float(round(process.measured(process.outflow, 0.3), 1))
    server.stop()


def bacnet(apdu: bytes) -> bytes:
    return struct.pack("!BBHBB", 0x81, 0x0A, 6 + len(apdu), 1, 0) + apdu


def run_ventilation(seconds: float) -> None:
    """A BACnet controller that knows one request: a restart, which takes a password."""
    with socket.socket(type=socket.SOCK_DGRAM) as server, suppress(TimeoutError):
        server.bind(("", BACNET))
        server.settimeout(seconds)
        while True:
            request, client = server.recvfrom(1_500)
            invoke_and_service = request[8:10]
            acknowledged = b"\x20" + invoke_and_service
            wrong_password = b"\x50" + invoke_and_service + bytes([0x91, 4, 0x91, 26])
            is_right = request.endswith(PASSWORD.encode())
            server.sendto(bacnet(acknowledged if is_right else wrong_password), client)
