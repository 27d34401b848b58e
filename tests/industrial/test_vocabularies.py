"""Every request that Wireshark knows by name has an effect here, and one that fits the name."""

import re
import subprocess
from collections import defaultdict

from flowwarden.protocols.vocabularies import VOCABULARIES
from flowwarden.protocols.vocabulary import variant
from flowwarden.records import Application, Effect

_S7_GROUPS = (1, 2, 3, 4, 5, 7, 0x3F)  # Wireshark lists their subfunctions in turn, in one field.
# For each of Wireshark's fields: the protocol, and our code for a value; None if it is no request.
FIELDS = {
    "modbus.func_code": (Application.MODBUS, lambda n: n),
    "modbus.diagnostic_code": (Application.MODBUS, lambda n: variant(8, n or 0xFFFF)),
    "modbus.mei": (Application.MODBUS, lambda n: variant(43, n)),
    "dnp3.al.func": (Application.DNP3, lambda n: n if n < 129 else None),
    "dnp3.al.file.mode": (Application.DNP3, lambda n: variant(25, n) if n else None),
    "dnp3.ctl.prifunc": (Application.DNP3, lambda n: None if n in (3, 4) else 0x100 + n),
    "iec60870_asdu.typeid": (Application.IEC104, lambda n: None if n < 45 or n in (70, 126) else n),
    "s7comm.param.func": (Application.S7, lambda n: n or None),
    "s7comm.param.userdata.subfunc": (Application.S7, lambda n: n),
    "enip.command": (Application.ENIP, lambda n: None if n in (0x6F, 0x70) else 0x100 + n),
    "cip.sc": (Application.ENIP, lambda n: n),
    "cip.cm.sc": (Application.ENIP, lambda n: variant(n, 6)),
    "cip.pccc.fnc.code_06": (Application.ENIP, lambda n: variant(0x4B, 0xF600 + n)),
    "cip.pccc.fnc.code_07": (Application.ENIP, lambda n: variant(0x4B, 0xF700 + n)),
    "cip.pccc.fnc.code_0f": (Application.ENIP, lambda n: variant(0x4B, 0xFF00 + n)),
    "bacapp.confirmed_service": (Application.BACNET, lambda n: n),
    "bacapp.unconfirmed_service": (Application.BACNET, lambda n: 0x100 + n),
    "bvlc.function": (Application.BACNET, lambda n: 0x200 + n if n in (1, 2, 5, 6, 8) else None),
    "coap.code": (Application.COAP, lambda n: n if 0 < n < 32 else None),
}
# What these do depends on what is inside them.
UNKNOWN = {
    *("Diagnostics", "Encapsulated Interface Transport", "Unity (Schneider)"),
    *("CANopen Request/Response", "Open File", "Open file", "S_AR_NA_1"),
    *("confirmedPrivateTransfer", "unconfirmedPrivateTransfer", "vtOpen", "vtClose", "vtData"),
}
_CHANGING = re.compile(
    r"write|^set|clear|delete|create|remove|insert|reset|restart|stop|^start|^force|download|"
    r"disable|enable|initiali[sz]e|shutdown|operate|modify|^[CP]_(S[CE]|DC|RC|BO|RP|ME|AC)",
    re.IGNORECASE,
)
_ONLY_ABOUT_A_SESSION = {
    *("Setup communication", "StartDTLS", "Reset of Remote Link"),
    *("Disable job", "Enable job", "Delete job", "Change driven transfer modify"),
}


def listed_values(program):
    output = subprocess.run([program("tshark"), "-G", "values"], capture_output=True, check=True)
    pattern = rf"^V\t({'|'.join(map(re.escape, FIELDS))})\t(\w+)\t(.*)$".encode()
    values = defaultdict(list)
    for field, number, name in re.findall(pattern, output.stdout, re.MULTILINE):
        values[field.decode()].append((int(number, 0), name.decode().strip()))
    return values


def with_s7_groups(values):
    """Each group's list begins at 1. What a controller sends unasked is an indication."""
    groups, group = iter(_S7_GROUPS), 0
    for number, name in values:
        group = next(groups) if number == 1 else group
        if not name.endswith(("indication", "Diagnostic message")):
            yield 256 * group + number, name


def test_against_wiresharks_values(program):
    values = listed_values(program)
    assert set(values) == set(FIELDS)
    subfunctions = "s7comm.param.userdata.subfunc"
    values[subfunctions] = list(with_s7_groups(values[subfunctions]))
    effects = [
        (name, VOCABULARIES[application].operation(code_of(number)).effect)
        for field, (application, code_of) in FIELDS.items()
        for number, name in values[field]
        if code_of(number) is not None
    ]
    assert {name for name, effect in effects if effect == Effect.UNKNOWN} == UNKNOWN
    harmless = {
        name for name, effect in effects if effect in (Effect.NONE, Effect.READ, Effect.IDENTIFY)
    }
    assert set(filter(_CHANGING.search, harmless)) == _ONLY_ABOUT_A_SESSION
