"""Pages that are written by hand, but whose numbers and keys are read from the code.

In a template, `{module.NAME}` is a constant's value, and `{module.NAME:size}` gives it a unit.
`{keys module.Table}` and the `key: meaning` lines below it become a table of the site file.
"""

import json
import re
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

import flowwarden
from flowwarden.site.site_file import SiteFile
from flowwarden.text import duration

SOURCE = Path(flowwarden.__file__).parent
_CONSTANT = re.compile(r"\{(\w+)\.(\w+)(?::(\w+))?\}")
_KEYS = re.compile(r"^\{keys (\w+)\.(\w+)\}\n((?:.+\n)+)", re.MULTILINE)
_SIZES = {"GiB": 1 << 30, "GB": 10**9, "MiB": 1 << 20, "MB": 10**6, "KiB": 1 << 10, "bytes": 1}


def declared(module: str, name: str) -> Any:
    """A module is named without its folder, so that it can move."""
    for path in sorted(SOURCE.rglob(f"{module}.py")):
        parts = path.relative_to(SOURCE.parent).with_suffix("").parts
        if hasattr(found := import_module(".".join(parts)), name):
            return getattr(found, name)
    raise LookupError(f"a template in docs/generate names {module}.{name}, which is gone")


def _size(count: float) -> str:
    return next(f"{count / size:,g} {unit}" for unit, size in _SIZES.items() if count % size == 0)


_UNITS = {None: "{:,.0f}".format, "size": _size, "seconds": duration, "share": "{:.0%}".format}


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if isinstance(field.default, timedelta):
        return duration(field.default.total_seconds())
    return "" if field.default in (None, "", (), {}) else f"`{json.dumps(field.default)}`"


def _choices(field: FieldInfo) -> str:
    kinds = field.annotation, *get_args(field.annotation)
    words = [word for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)]
    return f" One of {', '.join(f'`{word}`' for word in words)}." if words else ""


def _keys(lines: str) -> dict[str, str]:
    return dict(line.split(": ", 1) for line in lines.splitlines())


def _key_table(match: re.Match[str]) -> str:
    fields = declared(match[1], match[2]).model_fields
    return "| Key | Default | Meaning |\n|---|---|---|\n" + "".join(
        f"| `{key}` | {_default(fields[key])} | {meaning}{_choices(fields[key])} |\n"
        for key, meaning in _keys(match[3]).items()
    )


def _check_every_key(template: str) -> None:
    """A key that a table inherits may be explained with the class that declares it."""
    explained = {name: _keys(lines) for _, name, lines in _KEYS.findall(template)}
    for name, field in SiteFile.model_fields.items():
        table = (get_args(field.annotation) or [field.annotation])[0]
        keys = {key for each in table.__mro__ for key in explained.get(each.__name__, ())}
        if missing := table.model_fields.keys() - keys:
            raise LookupError(f"site-file.md.in does not explain {sorted(missing)} of [{name}]")


def _filled(template: str) -> str:
    text = _KEYS.sub(_key_table, template)
    return _CONSTANT.sub(lambda match: _UNITS[match[3]](declared(match[1], match[2])), text)


def limits() -> str:
    return _filled(Path(__file__).with_name("limits.md.in").read_text("utf-8"))


def site_file() -> str:
    template = Path(__file__).with_name("site-file.md.in").read_text("utf-8")
    _check_every_key(template)
    most = [
        f"{rule.max_length:,} `[[{name}]]`"
        for name, field in SiteFile.model_fields.items()
        for rule in field.metadata
        if hasattr(rule, "max_length")
    ]
    return _filled(template).replace("{most tables}", ", ".join(most))
