"""Keeping compiled kernels on disk.

Numba's own cache notices a change only in a kernel's own file, and trusts what it reads. Here each
file is named after all the source that its kernel can depend on, and carries a checksum.
"""

import hashlib
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import platformdirs
from numba.core import caching, compiler, serialize

from flowwarden.errors import InputError
from flowwarden.io.files import replacing

_IMPORT = re.compile(r"^(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.NullCache):
    """A missing, damaged or unwritable file costs one compilation, and is never an error."""

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        self._name, self._folder = function.__name__, folder
        self._source = function.__module__, source_digest(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Unlike Numba's, this does not first import the whole compiler, and SciPy with it."""
        try:
            saved = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, code = saved[:_CHECKSUM_BYTES], saved[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(code).digest():
            return None
        return _rebuilt(context, *pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        assert not result.library.has_dynamic_globals, f"{self._name} uses a large global array"
        module = result.library._get_module_for_linking()
        parts = (*module.functions, *module.global_variables)
        symbols = [part.name for part in parts if not part.is_declaration]
        code = serialize.dumps((symbols, *result._reduce()))
        path = self._path(signature, result.codegen)
        with suppress(OSError, InputError), replacing(path) as scratch:
            scratch.write_bytes(hashlib.sha256(code).digest() + code)

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = self._source, str(signature), codegen.magic_tuple(), sys.version, numba.__version__
        return (
            self._folder / f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.nbc"
        )


def _rebuilt(context: Any, symbols: list[str], library: Any, *rest: Any) -> Any:
    """LLVM's code takes half of the time to load, and is needed only if a new kernel calls this."""
    name, kind, (machine_code, llvm_code) = library
    context.codegen()._engine._defined_symbols.update(symbols)
    without = name, kind, (machine_code, llvm.parse_assembly("").as_bitcode())
    result = compiler.CompileResult._rebuild(context, without, *rest)
    result.library._get_module_for_linking = partial(llvm.parse_bitcode, llvm_code)
    return result


@cache
def cache_folder() -> Path | None:
    """None if it cannot be written."""
    folder = Path(os.environ.get("FLOWWARDEN_CACHE") or platformdirs.user_cache_dir("flowwarden"))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


@cache
def source_digest(module: str) -> str:
    """Covers the module, and all that it imports from flowwarden or from its own package."""
    packages = {"flowwarden", module.partition(".")[0]}
    sources: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in sources and name in sys.modules and name.partition(".")[0] in packages:
            sources[name], imported = _source_and_imports(name)
            waiting += imported
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()


@cache
def _source_and_imports(module: str) -> tuple[str, list[str]]:
    """A digest of its text, and the names that may be modules that it imports at its top."""
    file = sys.modules[module].__file__
    text = Path(file).read_text(encoding="utf-8") if file else ""
    names = []
    for parent, members, whole in _IMPORT.findall(text):
        names += [parent or whole, *(f"{parent}.{each}" for each in re.findall(r"\w+", members))]
    return hashlib.sha256(text.encode()).hexdigest(), names
