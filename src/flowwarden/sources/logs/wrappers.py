"""What a log's lines may come inside: a syslog prefix, a shipper's JSON, or indented JSON."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

from flowwarden.sources.logs import azure
from flowwarden.sources.logs.json_lines import read_objects

_SYSLOG = re.compile(
    rb"""^(?:
        (?:\d+\ )?<\d+>1(?:\ \S+){5}\   # RFC 5424
          (?:-|(?:\[(?:[^\]\\\n]|\\.)*\])+)\ (?:\xef\xbb\xbf)?
        | (?:<\d+>)?(?:[A-Z][a-z]{2}\ +\d+\ [\d:.]{8,}|\d{4}-\d\d-\d\dT[\d:.Z+-]+)\   # RFC 3164
          (?:(?:\S+\ ){0,2}?[^\s:{]+:\ |std(?:out|err)\ F\ )  # a host and a tag; or Kubernetes
    )\ *(?:@cee:\ *)?""",
    re.MULTILINE | re.VERBOSE,
)
_MESSAGE_KEYS = ("message", "MESSAGE", "log", "_raw", "textPayload")
_TIME_KEYS = ("time", "__REALTIME_TIMESTAMP", "@timestamp", "timestamp")
_PROGRAM_KEY = "SYSLOG_IDENTIFIER"


@dataclass(frozen=True)
class Wrapper:
    """`remove` turns a block that stops at an `end` into lines, given `detail`."""

    remove: Callable[[bytes, str], bytes]
    detail: str = ""
    end: bytes = b"\n"
    is_shared: bool = False  # with the lines of other programs

    def unwrap(self, block: bytes) -> bytes:
        return self.remove(block, self.detail)


def possible_wrappers(head: bytes) -> Iterator[Wrapper]:
    if azure.is_flow_log(head):
        yield Wrapper(azure.tuples, end=b"]")
        return
    if _SYSLOG.search(head):
        yield Wrapper(_without_prefix, is_shared=True)
    if re.match(rb"\s*(\[\s*|\{\s*\"\w+\": ?\[\s*)?\{\r?\n", head) or head.startswith(b"{\n"):
        member = re.search(rb"\[\r?\n([ \t]*)\{\r?\n", head)
        for indent in (member[1], b"") if member else (b"",):
            yield Wrapper(_on_one_line, indent.decode(), b"\n" + indent + b"}")
    else:
        yield from (Wrapper(_messages, key, is_shared=True) for key in _message_keys(head))


def timed_wrappers(head: bytes) -> Iterator[Wrapper]:
    """A shipper's JSON, as lines that begin with its time and the program's name."""
    return (Wrapper(_timed_messages, key) for key in _message_keys(head))


def _message_keys(head: bytes) -> list[str]:
    keys = _MESSAGE_KEYS if head.lstrip().startswith(b"{") else ()
    return [key for key in keys if re.search(rb'"%b" *: *"' % key.encode(), head)]


def _without_prefix(block: bytes, _: str) -> bytes:
    return _SYSLOG.sub(b"", block).replace(b"#011", b"\t")  # as rsyslog writes a tab


def _timed_messages(block: bytes, key: str) -> bytes:
    return _messages(block, key, (*_TIME_KEYS, _PROGRAM_KEY))


def _messages(block: bytes, key: str, before: tuple[str, ...] = ()) -> bytes:
    """Each on its own line. A line that is no JSON becomes a lone {, which counts as damage."""
    lines = block.removesuffix(b"\n").split(b"\n")
    keys = [*before, key]
    frame, damaged = read_objects(block, len(lines), 0, dict.fromkeys(keys, pl.String()))
    messages = frame.select(pl.concat_str(keys, separator=": ", ignore_nulls=True)).to_series()
    messages = messages.str.strip_chars_end("\r\n").str.replace_all("\n", " ", literal=True)
    found = dict(zip(frame["line"], messages.fill_null("").cast(pl.Binary), strict=True))
    found |= dict.fromkeys(damaged, b"{")
    return b"".join(found.get(number, b"") + b"\n" for number in range(len(lines)))


def _on_one_line(block: bytes, indent: str) -> bytes:
    """The objects at this indent, the last even if it is cut short."""
    objects = re.findall(rb"(?ms)^%b\{\r?$.*?(?:^%b\}|\Z)" % ((indent.encode(),) * 2), block)
    return b"".join(each.translate(None, b"\r\n").strip() + b"\n" for each in objects)
