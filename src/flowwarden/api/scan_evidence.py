"""What a scan does about its incidents' packets."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from flowwarden.errors import InputError
from flowwarden.incidents.packet_file import Absence, EvidenceSettings, Keep, PacketFile
from flowwarden.io.files import PathLike
from flowwarden.io.progress import log
from flowwarden.text import counted

if TYPE_CHECKING:
    from flowwarden.site.known_site import KnownSite

EvidenceFolder = PathLike | Literal[False] | None


def check_folder(evidence: EvidenceFolder) -> None:
    if evidence and (folder := Path(evidence).expanduser()).exists() and not folder.is_dir():
        raise InputError(f"{evidence}: is a file; --evidence names a folder")


def what_to_keep(evidence: EvidenceFolder, state: object, site: "KnownSite | None") -> Keep:
    keep = site.file.evidence.keep if site else EvidenceSettings.keep
    if evidence:
        return EvidenceSettings.keep if keep == "nothing" else keep
    return "nothing" if evidence is False or state is None else keep


def write_evidence(evidence: PathLike, packets: dict[str, PacketFile | Absence]) -> None:
    from flowwarden.store.stored_packets import write_packets

    folder = Path(evidence).expanduser()
    files = {id: each for id, each in packets.items() if isinstance(each, PacketFile)}
    folder.mkdir(0o700, parents=True, exist_ok=True)
    write_packets(folder, files)
    if files:
        what = "whole packets" if any(f.is_whole for f in files.values()) else "packet headers"
        log.info("Wrote the %s of %s to %s.", what, counted(len(files), "incident"), evidence)
    for absence, why in (
        ("no packets", "only a capture holds packets, and a log or a table has none"),
        ("not found", "no packet of theirs was found"),
    ):
        if count := sum(each == absence for each in packets.values()):
            log.warning("No evidence was written for %s: %s.", counted(count, "incident"), why)
