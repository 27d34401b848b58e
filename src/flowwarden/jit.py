"""The decorators of every compiled kernel.

Kernels allocate nothing: without Numba's reference counting, a call between them costs what a
call in C does. A kernel is a plain function of a module, and what it uses is imported at
the top of that module: the cache follows those imports.
"""

import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

import numba
from numba.core import event, types
from numba.extending import typeof_impl

from flowwarden.kernels.inner_kernels import InnerCompiler
from flowwarden.kernels.kernel_cache import KernelCache, cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])
_CONSTANTS = (types.IntegerLiteral, types.BooleanLiteral)


def kernel(function: Function) -> Function:
    """A step that other kernels call, with bounds checks on."""
    return cast(Function, _Step(function))


class _Step:
    """Numba hears of it only when a caller is compiled, so a warm cache spares that cost too."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func = function

    @cached_property
    def dispatcher(self) -> Any:
        dispatcher = _compile(
            self.py_func, no_cpython_wrapper=True, forceinline=True, pipeline_class=InnerCompiler
        )
        template = dispatcher.get_call_template

        # Numba would compile the kernel anew for each constant that a caller passes.
        def without_constants(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return template(tuple(map(_widened, arguments)), keywords)

        dispatcher.get_call_template = without_constants
        return dispatcher


@typeof_impl.register(_Step)
def _type_of_step(step: _Step, _: Any) -> Any:
    return types.Dispatcher(step.dispatcher)


def _widened(kind: Any) -> Any:
    """A constant or a small signed number is passed as int64, and so needs no code of its own."""
    kind = types.unliteral(kind) if isinstance(kind, _CONSTANTS) else kind
    return types.int64 if kind in types.signed_domain else kind


def entry(function: Function) -> Function:
    """A kernel that Python calls: bounds-checked, cached on disk, and free of the GIL."""
    return _cached(function, nogil=True)


def brief_entry(function: Function) -> Function:
    """An entry that keeps the GIL, since getting it back would take longer than the kernel runs."""
    return _cached(function, nogil=False)


def _cached(function: Function, nogil: bool) -> Function:
    dispatcher = _compile(function, nogil=nogil)
    if folder := cache_folder():
        dispatcher._cache = KernelCache(function, folder)
    return cast(Function, dispatcher)


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    compiler = numba.njit(
        boundscheck=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False, **options
    )
    return compiler(function)


class _CompileNotice(event.Listener):
    """Explains the pause of a first run."""

    said = False

    def on_start(self, started: event.Event) -> None:
        function = started.data["dispatcher"].py_func
        if self.said or not function.__module__.startswith("flowwarden."):
            return
        self.said = True
        logging.getLogger("flowwarden").info(
            "Compiling for this machine, which takes up to a minute. %s",
            "Later runs start at once."
            if cache_folder()
            else "Set FLOWWARDEN_CACHE to a writable folder to keep the result.",
        )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
