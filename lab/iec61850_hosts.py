"""A protection relay, its master and a forger, on libiec61850 (pyiec61850-ng)."""

import time
from collections.abc import Callable
from threading import Event
from typing import Any

from pyiec61850 import pyiec61850 as iec

PORT = 102
CONTROL_BLOCK = "BayPROT/LLN0$GO$Trip"
BREAKER, MODEL = "BayPROT/GGIO1.SPCSO1", "BayPROT/LPHD1.PhyNam.model"
HEARTBEAT = 0.5  # seconds


def serve(ready: Event, stopping: Event) -> None:
    model = iec.IedModel_create("Bay")
    device = iec.LogicalDevice_create("PROT", model)
    _, physical, outputs = (
        iec.toModelNode(iec.LogicalNode_create(name, device)) for name in ("LLN0", "LPHD1", "GGIO1")
    )
    iec.CDC_DPL_create("PhyNam", physical, iec.CDC_OPTION_DPL_MODEL)
    iec.CDC_MV_create("AnIn1", outputs, 0, False)
    iec.CDC_SPC_create("SPCSO1", outputs, 0, iec.CDC_CTL_MODEL_DIRECT_NORMAL)
    server = iec.IedServer_create(model)
    iec.IedServer_setServerIdentity(server, "Lab Relays", "LR-7", "4.2.0")
    nameplate = iec.toDataAttribute(iec.IedModel_getModelNodeByObjectReference(model, MODEL))
    iec.IedServer_updateVisibleStringAttributeValue(server, nameplate, "LR-7 feeder")
    iec.IedServer_start(server, PORT)
    ready.set()
    stopping.wait()
    iec.IedServer_stop(server)


def _connected(relay: str) -> Any:
    """Now and then the library takes a new connection for lost."""
    for _ in range(5):
        connection = iec.IedConnection_create()
        iec.IedConnection_connect(connection, relay, PORT)
        if not iec.IedConnection_getLogicalDeviceList(connection)[1]:
            return connection
        iec.IedConnection_destroy(connection)
    raise ConnectionError(f"no MMS session with {relay}")


def poll(relay: str, stopping: Event) -> None:
    connection = _connected(relay)
    iec.MmsConnection_identify(
        iec.IedConnection_getMmsConnection(connection), iec.MmsError_create()
    )
    iec.IedConnection_readStringValue(connection, MODEL, iec.IEC61850_FC_DC)
    while not stopping.wait(1):
        iec.IedConnection_readFloatValue(
            connection, "BayPROT/GGIO1.AnIn1.mag.f", iec.IEC61850_FC_MX
        )
    iec.IedConnection_close(connection)


def operate(relay: str) -> None:
    connection = _connected(relay)
    breaker = iec.ControlObjectClient_create(BREAKER, connection)
    iec.ControlObjectClient_operate(breaker, iec.MmsValue_newBoolean(True), 0)
    iec.IedConnection_deleteFile(connection, "fault-17.cfg")
    iec.IedConnection_close(connection)


def publish(is_tripped: Callable[[], bool], stopping: Event, state: int = 1) -> None:
    """A new state is repeated at once, and then ever more slowly."""
    parameters = iec.CommParameters()
    parameters.appId, parameters.vlanPriority = 0x1001, 4
    iec.CommParameters_setDstAddress(parameters, 0x01, 0x0C, 0xCD, 0x01, 0x00, 0x01)
    publisher = iec.GoosePublisher_create(parameters, "eth0")
    iec.GoosePublisher_setGoCbRef(publisher, CONTROL_BLOCK)
    iec.GoosePublisher_setDataSetRef(publisher, "BayPROT/LLN0$Trips")
    iec.GoosePublisher_setConfRev(publisher, 1)
    iec.GoosePublisher_setStNum(publisher, state)
    was_tripped, pause = is_tripped(), HEARTBEAT
    while not stopping.is_set():
        if is_tripped() != was_tripped:
            iec.GoosePublisher_increaseStNum(publisher)
            was_tripped, pause = not was_tripped, 0.004
        values = iec.LinkedList_create()
        iec.LinkedList_add(values, iec.MmsValue_newBoolean(was_tripped))
        iec.LinkedList_add(values, iec.MmsValue_newFloat(0.0 if was_tripped else 412.5))
        iec.GoosePublisher_publish(publisher, values)
        time.sleep(pause)
        pause = min(2 * pause, HEARTBEAT)
