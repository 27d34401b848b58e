"""EVE's modbus, dnp3 and enip events."""

import re

import numpy as np
import polars as pl

from flowwarden.jit import entry
from flowwarden.protocols.dnp3 import dnp3_vocabulary as dnp3
from flowwarden.protocols.enip import enip_vocabulary as enip
from flowwarden.protocols.modbus import modbus_parser
from flowwarden.protocols.modbus.modbus_vocabulary import AREAS, DIAGNOSTICS, ECHO
from flowwarden.protocols.vocabulary import VARIANT, variant
from flowwarden.records import Application
from flowwarden.sources.logs.cells import Cells, each_spelling
from flowwarden.sources.logs.eve_ends import ends
from flowwarden.sources.logs.log_format import strings
from flowwarden.sources.logs.operation_events import codes_of, numbered, operation_events

_ENIP_COMMANDS = {"NOP": 0, "LIST_SERVICES": 4} | numbered(
    "LIST_IDENTITY LIST_INTERFACES REGISTER_SESSION UNREGISTER_SESSION", 0x63
)
_CIP_SERVICES = (
    numbered(
        "GET_ATTRIBUTES_ALL SET_ATTRIBUTES_ALL GET_ATTRIBUTE_LIST SET_ATTRIBUTE_LIST RESET START "
        "STOP CREATE DELETE MULTIPLE_SERVICE_PACKET - - APPLY_ATTRIBUTES GET_ATTRIBUTES_SINGLE - "
        "SET_ATTRIBUTES_SINGLE FIND_NEXT_OBJECT_INSTANCE - - - RESTORE SAVE NO_FORWARD_OPEN "
        "GET_MEMBER SET_MEMBER INSERT_MEMBER REMOVE_MEMBER GROUP_SYNC"
    )
    | numbered("EXECUTE_PCCC_SERVICE READ_DATA WRITE_DATA READ_WRITE_MODIFY_DATA", 0x4B)
    | numbered("READ_DATA_FRAGMENTED WRITE_DATA_FRAGMENTED FORWARD_OPEN", 0x52)
)
_CIP_ERRORS = numbered(
    "SUCCESS CONNECTION_FAILURE RESOURCE_UNAVAILABLE INVALID_PARAMETER_VALUE PATH_SEGMENT_ERROR "
    "PATH_DESTINATION_UNKNOWN - CONNECTION_LOST SERVICE_NOT_SUPPORTED INVALID_ATTRIBUTE_VALUE - - "
    "OBJECT_STATE_CONFLICT - ATTRIBUTE_NOT_SETTABLE PRIVILEGE_VIOLATION DEVICE_STATE_CONFLICT - - "
    "- ATTRIBUTE_NOT_SUPPORTED - OBJECT_DOES_NOT_EXIST",
    first=0,
) | {"PARTIAL_TRANSFER": 0}
_OTHER_CIP_ERROR = 0x1E


@entry
def _request_code(pdu: np.ndarray) -> int:
    return modbus_parser.request_code(pdu)


def _code_by_data(text: str) -> int:
    """`text` is a function, a space, and data in which a byte that is no UTF-8 is written \\xff."""
    function, _, data = text.partition(" ")
    raw = re.sub(rb"\\x([89a-f][0-9a-f])", lambda found: bytes([int(found[1], 16)]), data.encode())
    return _request_code(np.frombuffer(bytearray([0, int(function), *raw]), np.uint8))


def _modbus(cells: Cells) -> pl.DataFrame:
    cells = cells.having("modbus.request").opened("modbus.response", "reply")
    for part in ("read", "write", "diagnostic", "mei"):
        cells = cells.opened(f"modbus.request.{part}", part)
    code = cells.whole("modbus.request.function_raw", 0xFF)
    sub_function = cells.whole("diagnostic.raw", ECHO).fill_null(cells.whole("mei.raw", 0xFF))
    sub_function = sub_function.set(code.eq_missing(DIAGNOSTICS) & sub_function.eq_missing(0), ECHO)
    # Of a function that it does not know, Suricata gives the data.
    data = code.cast(pl.String) + " " + cells.raw("modbus.request.data").cast(pl.String)
    by_data = each_spelling(data, _code_by_data, pl.Int64)
    address = cells.whole("write.address").fill_null(cells.whole("read.address"))
    items = cells.whole("write.quantity").fill_null(cells.whole("read.quantity"))
    error = cells.opened("reply.exception").whole("reply.exception.raw").fill_null(0)
    return operation_events(
        cells,
        Application.MODBUS,
        **ends(cells, 502),
        code=(code + VARIANT * sub_function).fill_null(by_data).fill_null(code),
        transaction=cells.whole("modbus.request.transaction_id"),
        unit=cells.whole("modbus.request.unit_id"),
        area=code.replace_strict(AREAS, default=0),
        address=address,
        value=items.fill_null(address.is_not_null().cast(pl.Int64)),
        is_request=code.is_not_null(),
        error=error.set(cells.raw("modbus.response").is_null(), None),
    )


def _dnp3(cells: Cells) -> pl.DataFrame:
    """Requests only: a reply is an event of its own, which does not say what was asked."""
    cells = cells.only(cells.raw("dnp3.type") == "request").opened("dnp3.application", "request")
    objects = cells.raw("request.objects")
    cells = cells.changed("first", lambda _: objects.list.first()).opened("first")
    cells = cells.changed("point", lambda _: cells.raw("first.points").list.first()).opened("point")
    code, group = cells.whole("request.function_code"), cells.whole("first.group")
    is_variant = (code == dnp3.WRITE) & group.is_in([dnp3.TIME, dnp3.FILE, dnp3.INDICATIONS])
    number = (group * is_variant.cast(pl.Int64)).zip_with(
        code.ne_missing(dnp3.OPEN_FILE), cells.whole("point.operational_mode", 0xFF)
    )
    variation = pl.element().struct.field("variation").cast(pl.Int64, strict=False).clip(1, 4)
    classes = objects.list.eval(2 ** (variation - 1)).list.unique().list.sum().cast(pl.Int64)
    index = cells.whole("point.index").fill_null(cells.whole("first.start"))
    return operation_events(
        cells,
        Application.DNP3,
        **ends(cells, 20000),
        code=code + VARIANT * number.fill_null(0),
        transaction=cells.opened("request.control").whole("request.control.sequence"),
        unit=cells.whole("dnp3.dst"),
        area=group,
        address=classes.zip_with(group.eq_missing(dnp3.CLASS_DATA), index),
        value=cells.whole("first.count"),
        is_request=code.is_not_null(),
        error=code.clear(len(code)),
    )


def _enip(cells: Cells) -> pl.DataFrame:
    """Each service in a packet of several is a request of its own.

    Suricata does not open what is passed on to another module, and gives no service for a path
    that it cannot read, such as a tag's name. Those may be any request.
    """
    cells = cells.having("enip.request").opened("enip.response").opened("enip.response.cip")
    outer = cells.opened("enip.request.cip", "outer")
    cells = outer.each_of("outer.multiple").opened("outer.multiple", "inner")
    is_inner = cells.raw("inner.service").is_not_null()
    name, path = (
        cells.raw(f"inner.{part}").zip_with(is_inner, cells.raw(f"outer.{part}"))
        for part in ("service", "path")
    )
    service, cip_class = codes_of(name, _CIP_SERVICES), _segment(path, "class")
    cip_class = cip_class.set(cip_class.is_null() & service.ge(enip.FIRST_OF_CLASS), enip.TAG)
    of_class = service + VARIANT * cip_class.fill_null(0)
    is_variant = service.ge(enip.FIRST_OF_CLASS) | cip_class.eq_missing(enip.IDENTITY)
    is_variant |= of_class.is_in(list(enip.ENIP_VOCABULARY.operations))
    command = codes_of(
        cells.raw("enip.request.command"), _ENIP_COMMANDS, enip.NOT_SHOWN - enip.COMMAND
    )
    code = of_class.zip_with(is_variant.fill_null(False), service).fill_null(enip.COMMAND + command)
    code = code.replace(variant(enip.UNCONNECTED_SEND, enip.CONNECTIONS), enip.NOT_SHOWN)
    return operation_events(
        cells,
        Application.ENIP,
        **ends(cells, 44818),
        code=code,
        area=cip_class,
        address=_segment(path, "instance"),
        is_request=code.is_not_null(),
        error=codes_of(cells.raw("enip.response.cip.status"), _CIP_ERRORS, _OTHER_CIP_ERROR),
    )


def _segment(path: pl.Series, sort: str) -> pl.Series:
    field = pl.element().struct.field
    values = path.list.eval(field("value").filter(field("segment_type") == sort))
    return values.list.last().cast(pl.Int64, strict=False)


def _object(plain: str, **inner: pl.DataType) -> pl.Struct:
    return pl.Struct(strings(plain) | inner)


_SPAN, _RAW = _object("address quantity"), _object("raw")
_MODBUS = _object(
    "",
    request=_object(
        "transaction_id unit_id function_raw data",
        read=_SPAN,
        write=_SPAN,
        diagnostic=_RAW,
        mei=_RAW,
    ),
    response=_object("function_raw", exception=_RAW),
)
_DNP3_OBJECT = _object(
    "group variation start count", points=pl.List(_object("index operational_mode"))
)
_DNP3 = _object(
    "type dst",
    application=_object(
        "function_code", control=_object("sequence"), objects=pl.List(_DNP3_OBJECT)
    ),
)
_PATH = pl.List(_object("segment_type value"))
_CIP = _object("service", path=_PATH, multiple=pl.List(_object("service", path=_PATH)))
_ENIP = _object(
    "", request=_object("command", cip=_CIP), response=_object("status", cip=_object("status"))
)
# For each event type: its object's fields, and their reader.
EVENT_TYPES = {"modbus": (_MODBUS, _modbus), "dnp3": (_DNP3, _dnp3), "enip": (_ENIP, _enip)}
