"""Calling a protocol's kernels by address, so that each is compiled and cached by itself."""

from functools import cache
from inspect import signature
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from flowwarden.jit import entry, kernel
from flowwarden.packets.engine_state import ENGINE, FLOW
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.protocol import Protocol
from flowwarden.packets.wire import as_record

_BYTES = types.Array(types.uint8, 1, "C")
_record_type = cache(numba.from_dtype)  # The engine's takes milliseconds.


def addresses(protocol: Protocol) -> tuple[int, int]:
    """Of `read` and `measure`, loaded or compiled now. 0 for one that it lacks."""
    engine, flow, state = map(_record_type, (ENGINE, FLOW, protocol.state))
    read = protocol.read and _compiled(protocol.read, (engine, flow, state, _BYTES, types.int64))[1]
    arguments = (_BYTES, state) if measures_with_state(protocol) else (_BYTES,)
    return read or 0, _compiled(protocol.measure, arguments)[1] if protocol.measure else 0


def measures_with_state(protocol: Protocol) -> bool:
    return protocol.measure is not None and len(signature(_plain(protocol.measure)).parameters) > 1


def _plain(function: Any) -> Any:
    return getattr(function, "py_func", function)


@cache
def _compiled(function: Any, arguments: tuple[Any, ...]) -> tuple[Any, int]:
    """The dispatcher, which keeps the code alive, and the code's address."""
    dispatcher: Any = entry(_plain(function))
    dispatcher.compile(types.int64(*arguments))
    result = dispatcher.overloads[arguments]
    return dispatcher, result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


@intrinsic
def _call(_: Any, address: Any, arguments: Any) -> Any:
    """In Numba's own convention, so that an exception passes up as from any kernel."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, tuple(arguments)
        kind = ir.PointerType(convention.get_function_type(types.int64, kinds))
        function, given = (
            builder.inttoptr(values[0], kind),
            cgutils.unpack_tuple(builder, values[1]),
        )
        status, result = convention.call_function(builder, function, types.int64, kinds, given)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, arguments), emit


@kernel
def call_measure(engine: Record, reader: Record, head: Bytes) -> int:
    if reader.measures_with_state:
        return _call(reader.measure, (head, engine.sessions[engine.segment.slot].state))
    return _call(reader.measure, (head,))


@kernel
def call_read(engine: Record, reader: Record, flow: Record, message: Bytes) -> int:
    """A record is passed as its address, which the protocol takes for its own type of state."""
    state, side = engine.sessions[flow.slot].state, np.int64(engine.segment.side)
    return _call(reader.read, (engine, flow, state, message, side))


@kernel
def shared_memory(engine: Record, kind: np.dtype) -> Record:
    """In `read`, the protocol's record for the whole run. `kind` is its `Protocol.shared`."""
    reader = engine.readers[engine.reader]
    return as_record(engine.shared[reader.shared_start : reader.shared_end], kind)


@kernel
def claim(engine: Record, flow: Record) -> None:
    """The flow has proved to be this protocol's. Only a reader of bare streams must say so."""
    reader = engine.readers[engine.reader]
    flow.application, flow.service = reader.application, reader.service or flow.service
