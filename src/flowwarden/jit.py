"""The decorators of every compiled kernel, and where the compiled code is kept.

Kernels allocate nothing: without Numba's reference counting, a call between them costs what a
call in C does. A kernel may call only kernels of its own folder and of `SHARED`.
"""

import hashlib
import logging
import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import caching, event, types

Function = TypeVar("Function", bound=Callable[..., Any])
PACKAGE = Path(__file__).parent
SHARED = ("jit.py", "records.py", "hashing.py")
_CONSTANTS = (types.IntegerLiteral, types.BooleanLiteral)


def kernel(function: Function) -> Function:
    """A step that other kernels call, with bounds checks on."""
    dispatcher = _compile(function, no_cpython_wrapper=True, forceinline=True)
    template = dispatcher.get_call_template

    # Numba would compile the kernel anew for each constant that a caller passes.
    def without_constants(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return template(tuple(map(_widened, arguments)), keywords)

    dispatcher.get_call_template = without_constants
    return cast(Function, dispatcher)


def _widened(kind: Any) -> Any:
    """A constant or a small signed number is passed as int64, and so needs no code of its own."""
    kind = types.unliteral(kind) if isinstance(kind, _CONSTANTS) else kind
    return types.int64 if kind in types.signed_domain else kind


def entry(function: Function) -> Function:
    """A kernel that Python calls: bounds-checked, cached on disk, and free of the GIL."""
    # Numba notices a change only in the kernel's own file, so the folder's name carries the rest.
    folder = cache_folder(Path(function.__code__.co_filename).parent)
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        dispatcher = _compile(function, nogil=True)
        if folder is not None:
            dispatcher._cache = _QuickCache(function)
        return cast(Function, dispatcher)
    finally:
        numba.config.CACHE_DIR = usual


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    compiler = numba.njit(
        boundscheck=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False, **options
    )
    return compiler(function)


class _QuickCache(caching.FunctionCache):
    """Loads machine code without first importing all of Numba's compiler, and SciPy with it."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


@cache
def cache_folder(sources: Path) -> Path | None:
    """A folder named after all that the kernels in `sources` depend on; None if read-only."""
    digest = hashlib.sha256()
    for file in [*sorted(sources.glob("*.py")), *(PACKAGE / name for name in SHARED)]:
        digest.update(file.read_bytes())
    root = os.environ.get("FLOWWARDEN_CACHE") or platformdirs.user_cache_dir("flowwarden")
    folder = Path(root) / f"{sources.name}-{digest.hexdigest()[:16]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


class _CompileNotice(event.Listener):
    """Explains the pause of a first run."""

    said = False

    def on_start(self, started: event.Event) -> None:
        function = started.data["dispatcher"].py_func
        if self.said or not function.__module__.startswith("flowwarden."):
            return
        self.said = True
        kept = cache_folder(Path(function.__code__.co_filename).parent)
        logging.getLogger("flowwarden").info(
            "Compiling for this machine, which takes up to a minute. %s",
            "Later runs start at once."
            if kept
            else "Set FLOWWARDEN_CACHE to a writable folder to keep the result.",
        )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
