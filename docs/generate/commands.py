"""The page of the commands, from what `--help` shows."""

import re
from collections import Counter
from typing import Any

import typer

from flowwarden.cli.main import COMMANDS, app

INTRODUCTION = """\
# Commands

`flowwarden COMMAND --help` shows the same text. Results go to standard output, and progress and
summaries to standard error.

| Exit status | Meaning |
|--:|---|
| 0 | All of the input was read. |
| 1 | `--fail-on` found an incident that is severe enough. |
| 2 | The command was used wrongly, or [some input could not be read](logs.md#damage). |"""
SHARED_BY = 4  # An option of so many commands is explained once, at the end.
Option = tuple[str, str]  # as it is typed, and its help


def _options(command: Any) -> list[Option]:
    context = typer.Context(command)
    records = (parameter.get_help_record(context) for parameter in command.params)
    return [(_spelling(name), _help(text)) for name, text in filter(None, records)]


def _spelling(name: str) -> str:
    """`--model <list[Path]>` becomes `--model PATH`. Choices stay."""
    if not name.startswith("-"):
        return name.partition(" ")[0].upper()
    name = re.sub(r"<(?:list\[)?(\w+)(?: range|\])?>", lambda match: match[1].upper(), name)
    return re.sub(r"[<>]", "", name).replace("|", r"\|")


def _help(text: str) -> str:
    """`Text.  [default: 0; x>=0]` becomes `Text. Default: 0; x>=0.`"""
    if match := re.fullmatch(r"(.*?) *\[((?:default|required|\d|x).*)\]", text):
        return f"{match[1]} {match[2][0].upper()}{match[2][1:]}.".replace("X>", "x>").strip()
    return text


def _table(options: list[Option]) -> list[str]:
    rows = [f"| `{name}` | {text} |" for name, text in options]
    return ["\n".join(["| Option | Meaning |", "|---|---|", *rows])] if rows else []


def _about(command: Any) -> list[str]:
    text, examples = re.split(r"\s+Examples?: ", command.help)
    return [text, "```sh\n" + examples.replace("; ", "\n") + "\n```"]


def page() -> str:
    commands: dict[str, Any] = typer.main.get_command(app).commands
    options = {name: _options(command) for name, command in commands.items()}
    uses = Counter(option for some in options.values() for option in some if option[0][0] == "-")
    shared = [option for option, count in uses.items() if count >= SHARED_BY]
    parts = [INTRODUCTION]
    for group, names in COMMANDS.items():
        parts.append(f"## {group}")
        for name in names:
            parts += [f"### `{name}`", *_about(commands[name])]
            parts += _table([option for option in options[name] if option not in shared])
            if others := [
                f"`{each[0].split()[0].rstrip(',')}`" for each in options[name] if each in shared
            ]:
                parts.append(f"[Shared options](#shared-options): {', '.join(others)}.")
    return "\n\n".join([*parts, "## Shared options", *_table(shared)]) + "\n"
