"""The page of the Python API, from the public names' signatures and docstrings.

To add a name, list it in `flowwarden/__init__.pyi`, and explain each parameter under `Args:`.
"""

import inspect
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import flowwarden
from flowwarden import detectors
from flowwarden.detectors import base, scorers
from flowwarden.learning import mayfly

INTRODUCTION = """# The Python API

The package is typed, so an editor shows each parameter's type. Bad input raises `InputError`.
"""
NAMES: dict[ModuleType, list[str]] = {
    flowwarden: flowwarden.__all__,
    detectors: detectors.__all__,
    base: ["Detector", "StreamingDetector"],
    scorers: ["load_scorer"],
    mayfly: ["tune"],
}
_ARGS = re.compile(r"^Args:\n((?: +.*\n?)+)", re.MULTILINE)


def public() -> Iterator[tuple[str, Any]]:
    for module, names in NAMES.items():
        for name in sorted(names, key=lambda name: (name[0].isupper(), name)):
            yield f"{module.__name__}.{name}", getattr(module, name)


def _own_text(thing: Any) -> str:
    text = thing.__doc__ or ""
    is_made_up = inspect.isclass(thing) and text.startswith(f"{thing.__name__}(")  # a dataclass's
    return "" if is_made_up else inspect.cleandoc(text)


def summary(thing: Any) -> str:
    return _ARGS.sub("", _own_text(thing)).strip()


def explained(thing: Any) -> dict[str, str]:
    """Each parameter's text. A class has its ancestors' too."""
    texts = {}
    for owner in reversed(thing.__mro__) if inspect.isclass(thing) else [thing]:
        if section := _ARGS.search(_own_text(owner)):
            for name, text in re.findall(r"(?m)^    \**(\w+): (.*(?:\n {8}.*)*)", section[1]):
                texts[name] = " ".join(text.split())
    return texts


def parameters(thing: Any) -> list[inspect.Parameter]:
    """None for a class that users get from us, and so never call."""
    if inspect.isclass(thing) and not explained(thing):
        return []
    return [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]


def _default(parameter: inspect.Parameter) -> str:
    if parameter.default is parameter.empty:
        return ""
    is_blank = parameter.default == flowwarden.TableSettings()
    return "`TableSettings()`" if is_blank else f"`{parameter.default!r}`"


def _call(name: str, thing: Any) -> str:
    """With the parameters that may be given by position."""
    given = parameters(thing)
    shown = [p.name for p in given if p.kind != p.KEYWORD_ONLY]
    shown += ["*, ..."] if len(shown) < len(given) else []
    return f"`{name}({', '.join(shown)})`" if given or inspect.isfunction(thing) else f"`{name}`"


def _table(thing: Any) -> Iterator[str]:
    if texts := explained(thing):
        rows = (
            f"| `{p.name}` | {_default(p)} | {texts.get(p.name, '')} |" for p in parameters(thing)
        )
        yield "\n".join(["| Parameter | Default | Meaning |", "|---|---|---|", *rows])


def _members(kind: type) -> Iterator[str]:
    for name, member in vars(kind).items():
        if name.startswith("_") or not (inspect.isfunction(member) or isinstance(member, property)):
            continue
        if summary(member) and not name.startswith("set_"):  # scikit-learn adds those
            call = _call(f".{name}", member) if inspect.isfunction(member) else f"`.{name}`"
            yield f"{call}: {summary(member)}"
            yield from _table(member)


def page() -> str:
    parts, module = [INTRODUCTION.strip()], ""
    for path, thing in public():
        if module != (module := path.rpartition(".")[0]):
            parts.append(f"## `{module}`")
        parts += [f"### {_call(path.rpartition('.')[2], thing)}", summary(thing), *_table(thing)]
        parts += _members(thing) if inspect.isclass(thing) else []
    return "\n\n".join(parts) + "\n"
