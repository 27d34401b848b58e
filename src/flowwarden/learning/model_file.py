"""The model file: one safetensors file of arrays and JSON, with a version and a checksum."""

import hashlib
import json
from importlib import import_module
from pathlib import Path
from typing import ClassVar, Self

from flowwarden.errors import InputError
from flowwarden.io.files import PathLike, replacing
from flowwarden.packing import Packed

BUILTIN = Path(__file__).parent.parent / "data" / "builtin.fwm"
FORMAT_VERSION = 3
MAX_MODEL_BYTES = 2 << 30
# Each kind's class, imported only when a file holds that kind.
KINDS = {
    "site": ("network.baselines.site_model", "SiteModel"),
    "table": ("classify.table_model", "TableModel"),
    "sensors": ("readings.sensor_model", "SensorModel"),
}


class Model:
    """Anything that can be saved, loaded and inspected."""

    kind: ClassVar[str]

    def pack(self) -> Packed:
        raise NotImplementedError

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        """Raises ValueError, LookupError or TypeError where the parts do not fit together."""
        raise NotImplementedError

    @classmethod
    def from_format_1(cls, packed: Packed) -> Packed:
        """What release 0.1.0 saved, as `pack` would give it now."""
        return packed

    def describe(self) -> dict[str, object]:
        """What it learned, from what and when, for `inspect`: values, lists, or lists of rows."""
        raise NotImplementedError

    def to_bytes(self) -> bytes:
        packed = self.pack()
        whole = Packed({"format": FORMAT_VERSION, "kind": self.kind, "sha256": _digest(packed)})
        whole.put("model", packed)
        return whole.to_bytes()

    def save(self, path: PathLike) -> None:
        with replacing(path, is_private=True) as scratch:
            scratch.write_bytes(self.to_bytes())


def read_model(path: PathLike) -> Model:
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"{path}: no such model file; `flowwarden learn` or `train` makes one")
    if file.stat().st_size > MAX_MODEL_BYTES:
        raise InputError(f"{path}: larger than any flowwarden model ({MAX_MODEL_BYTES >> 30} GiB)")
    return model_from_bytes(file.read_bytes(), str(path))


def model_from_bytes(data: bytes, name: str) -> Model:
    try:
        whole = Packed.from_bytes(data)
        if whole.facts["format"] <= FORMAT_VERSION:
            return _unpack(whole)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise InputError(
            f"{name}: damaged, or not a flowwarden model; restore it or learn it again"
        ) from error
    raise InputError(
        f"{name}: model format {whole.facts['format']} is newer than this flowwarden reads "
        f"({FORMAT_VERSION}); upgrade flowwarden"
    )


def _unpack(whole: Packed) -> Model:
    packed = whole.part("model")
    if _digest(packed) != whole.facts["sha256"]:
        raise ValueError("the checksum differs")
    module, name = KINDS[whole.facts["kind"]]
    kind = getattr(import_module(f"flowwarden.{module}"), name)
    return kind.unpack(kind.from_format_1(packed) if whole.facts["format"] == 1 else packed)


def _digest(packed: Packed) -> str:
    digest = hashlib.sha256(json.dumps(packed.facts).encode())
    for name, array in sorted(packed.arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
