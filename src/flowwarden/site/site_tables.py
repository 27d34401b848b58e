"""The site file's tables, other than outputs. Their fields are their keys."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from flowwarden.incidents.packet_file import EvidenceSettings, Keep
from flowwarden.io.files import check_output
from flowwarden.outputs.destination import ExistingFile, LocalPath, Severity, Table
from flowwarden.site.site_values import (
    Duration,
    KindList,
    LastMoment,
    MacList,
    NetworkList,
    PartyList,
    Schedule,
    ServiceList,
    ZoneName,
)
from flowwarden.store.retention import Retention
from flowwarden.store.stored_blocks import LONGEST_BLOCK

Name = Annotated[str, Field(max_length=200)]


class SiteTable(Table):
    name: Name = ""
    networks: NetworkList = ()
    timezone: ZoneName | None = None


class DeviceTable(Table):
    address: NetworkList = ()
    mac: MacList = ()
    name: Name = ""
    role: Name = ""
    critical: bool | None = None  # None leaves it to a wider entry

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.address or self.mac):
            raise ValueError("needs an address, which may be a network, or a mac")
        return self


class AllowTable(Table):
    source: PartyList = ()
    target: PartyList = ()
    service: ServiceList = ()
    kind: KindList = ()
    schedule: Schedule = ()
    until: LastMoment | None = None
    reason: Name = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.source or self.target or self.service or self.kind):
            raise ValueError("would allow everything; give a source, target, service or kind")
        return self


class IndicatorsTable(Table):
    path: ExistingFile
    name: Name = ""
    severity: Severity | None = None
    column: Name | Annotated[int, Field(ge=1)] | None = None  # of a table or JSON


class TuneTable(Table):
    """Its other keys depend on the row that it names, which checks them."""

    model_config = ConfigDict(extra="allow")
    evidence: Name


class BlockTable(Table):
    path: LocalPath | None = None  # a list for a firewall to poll; with none, nftables
    name: Name = ""
    duration: Duration = timedelta(hours=1)
    min_severity: Severity = "medium"
    kind: KindList = ()
    devices: Literal["ask", "block", "never"] = "ask"
    never: NetworkList = ()
    max_blocks: int = Field(default=100, ge=1, le=10_000)
    dry_run: bool = False

    @field_validator("path")
    @classmethod
    def _writable(cls, path: Path) -> Path:
        return check_output(path)

    @field_validator("duration")
    @classmethod
    def _expires(cls, duration: timedelta) -> timedelta:
        if not timedelta(seconds=1) <= duration <= LONGEST_BLOCK:
            raise ValueError(f"must be from 1s to {LONGEST_BLOCK.days}d: every block expires")
        return duration


class MetricsTable(Table):
    address: Annotated[str, Field(pattern=r"^[\w.:%-]+$")] = "127.0.0.1"
    port: int = Field(default=9464, ge=1, le=65535)


class EvidenceTable(Table):
    keep: Keep = EvidenceSettings.keep
    ring_megabytes: float = Field(default=EvidenceSettings.ring_megabytes, ge=8, le=64_000)


class StoreTable(Table):
    max_days: float = Field(default=Retention.max_days, gt=0, le=36_500)
    max_megabytes: float = Field(default=Retention.max_megabytes, ge=50)
