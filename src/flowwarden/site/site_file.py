"""Reading the site file, which is TOML, and naming its mistakes."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from flowwarden.errors import InputError
from flowwarden.hub.hub_tables import HubTable, OidcTable
from flowwarden.io.files import PathLike
from flowwarden.network.detections.catalogue import evidence_table
from flowwarden.outputs.destination import Destination, Table
from flowwarden.outputs.file_output import File
from flowwarden.outputs.mqtt_output import Mqtt
from flowwarden.outputs.syslog import Syslog
from flowwarden.outputs.webhook import Webhook
from flowwarden.site.blockable_kinds import BLOCKABLE_KINDS
from flowwarden.site.site_tables import (
    AllowTable,
    BlockTable,
    DeviceTable,
    EvidenceTable,
    IndicatorsTable,
    MetricsTable,
    SiteTable,
    StoreTable,
    TuneTable,
)
from flowwarden.site.site_values import domain_above, looks_like_address, nearest

MAX_BYTES = 16 << 20
MAX_OUTPUTS = 64
GATEWAY_ROLES = ("gateway", "router", "firewall")
# `[webhook]` means the same as one `[[webhook]]`.
_ONE_OR_MORE = BeforeValidator(lambda tables: [tables] if isinstance(tables, dict) else tables)
# What people write for a key, where spelling alone would not lead them to it.
_OTHER_WORDS = {"ip": "address", "network": "address", "port": "service", "expires": "until"}


class SiteFile(Table):
    site: SiteTable = SiteTable()
    device: Annotated[list[DeviceTable], _ONE_OR_MORE] = Field(default=[], max_length=100_000)
    allow: Annotated[list[AllowTable], _ONE_OR_MORE] = Field(default=[], max_length=10_000)
    indicators: Annotated[list[IndicatorsTable], _ONE_OR_MORE] = Field(default=[], max_length=256)
    tune: Annotated[list[TuneTable], _ONE_OR_MORE] = Field(default=[], max_length=1000)
    block: Annotated[list[BlockTable], _ONE_OR_MORE] = Field(default=[], max_length=16)
    file: Annotated[list[File], _ONE_OR_MORE] = Field(default=[])
    syslog: Annotated[list[Syslog], _ONE_OR_MORE] = Field(default=[])
    webhook: Annotated[list[Webhook], _ONE_OR_MORE] = Field(default=[])
    mqtt: Annotated[list[Mqtt], _ONE_OR_MORE] = Field(default=[])
    metrics: MetricsTable | None = None
    hub: HubTable | None = None
    oidc: OidcTable | None = None
    store: StoreTable = StoreTable()
    evidence: EvidenceTable = EvidenceTable()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.destinations()) > MAX_OUTPUTS:
            raise ValueError(f"has more than {MAX_OUTPUTS} outputs")
        self._check_allowed_names()
        self._check_blocks()
        for number, tune in enumerate(self.tune, 1):
            try:
                evidence_table([tune.model_dump()])
            except ValueError as error:
                raise ValueError(f"tune {number}: {error}") from None
        return self

    def _check_allowed_names(self) -> None:
        names = {word for device in self.device for word in (device.name, device.role) if word}
        known = {name.casefold() for name in names}
        for number, rule in enumerate(self.allow, 1):
            for key, parties in (("source", rule.source), ("target", rule.target)):
                for party in parties:
                    is_domain = key == "target" and "." in party
                    if not (looks_like_address(party) or is_domain or party.casefold() in known):
                        raise ValueError(
                            f"allow {number} {key}: {party} is no address, and no name or role of "
                            f"a [[device]] ({nearest(party, sorted(names))})"
                        )
            may_be_listed = self.indicators and (not rule.kind or "indicator" in rule.kind)
            for party in () if may_be_listed else rule.target:
                if party.casefold() not in known and (domain := domain_above(party)):
                    raise ValueError(
                        f"allow {number} target: {party} would match nothing, since peers are "
                        f"known by their registered domain; write {domain}"
                    )

    def _check_blocks(self) -> None:
        has_gateway = any(device.role.casefold() in GATEWAY_ROLES for device in self.device)
        taken = {each.path.resolve() for each in self.indicators}
        taken |= {each.path.resolve() for each in self.file}
        for number, table in enumerate(self.blockers().values(), 1):
            if table.devices == "block" and not has_gateway:
                raise ValueError(
                    f'block {number} devices: "block" needs a [[device]] with role = "gateway", '
                    "since traffic alone does not show which that is"
                )
            if never := sorted(set(table.kind) - BLOCKABLE_KINDS):
                raise ValueError(
                    f"block {number} kind: {never[0]} never blocks, since its evidence can be "
                    f"forged; these do: {', '.join(sorted(BLOCKABLE_KINDS))}"
                )
            if table.path and table.path.resolve() in taken:
                raise ValueError(f"block {number} path: {table.path} is in use; it is overwritten")
            taken |= {table.path.resolve()} if table.path else set()

    def destinations(self) -> dict[str, Destination]:
        """By name, under which the store remembers how far each has come."""
        named: dict[str, Destination] = {}
        for kind in ("file", "syslog", "webhook", "mqtt"):
            for number, table in enumerate(getattr(self, kind), 1):
                name = table.name or (kind if number == 1 else f"{kind}-{number}")
                if named.setdefault(name, table) is not table:
                    raise ValueError(f"two outputs are named {name}")
        return named

    def blockers(self) -> dict[str, BlockTable]:
        """By name, under which the store keeps the blocks of each."""
        named: dict[str, BlockTable] = {}
        for table in self.block:
            name = table.name or (table.path.name if table.path else "nftables")
            if named.setdefault(name, table) is not table:
                raise ValueError(f"two [[block]] tables are called {name}; give one a name")
        return named


def read_site_file(path: PathLike) -> SiteFile:
    file = Path(path).expanduser().absolute()
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: larger than any site file ({MAX_BYTES >> 20} MiB)")
    try:
        tables = tomllib.loads(content.decode("utf-8-sig"))
        read = SiteFile.model_validate(tables, context=file.parent)
    except (UnicodeDecodeError, RecursionError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: not TOML in UTF-8: {error}") from error
    except ValidationError as error:
        mistakes = "; ".join(map(_explain, error.errors()[:10]))
        # The cause would quote values, and some are secrets.
        raise InputError(f"{path}: {mistakes}") from None
    written = [each.path for each in read.block] + [each.path for each in read.file]
    if file.resolve() in {each.resolve() for each in written if each}:
        raise InputError(f"{path}: a [[block]] or [[file]] would write to this file itself")
    return read


def _explain(mistake: Mapping[str, Any]) -> str:
    steps = mistake["loc"]
    if mistake["type"] == "extra_forbidden":
        *steps, key = steps
        keys = _table_of(steps[0]).model_fields if steps else SiteFile.model_fields
        meant = _OTHER_WORDS[key] if _OTHER_WORDS.get(key, "") in keys else key
        problem = f"unknown key {key} ({nearest(meant, keys)})"
    elif mistake["type"] == "missing":
        *steps, key = steps
        problem = f"{key} is missing"
    elif mistake["type"] in ("model_type", "list_type"):
        problem = f"must be a table that starts with [{steps[0]}]"
    else:
        problem = mistake["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if len(steps) > 2 and isinstance(steps[-1], int):  # The message quotes the list's item.
        steps = steps[:-1]
    where = " ".join(str(step + 1) if isinstance(step, int) else step for step in steps)
    return f"{where}: {problem}" if where else problem


def _table_of(name: str) -> type[Table]:
    declared: Any = SiteFile.model_fields[name].annotation
    return (get_args(declared) or [declared])[0]
