"""The site file of a command that may have none. With none, nothing of it is imported."""

from contextlib import closing
from typing import TYPE_CHECKING, Any

from flowwarden.io.files import PathLike
from flowwarden.io.progress import log

if TYPE_CHECKING:
    from flowwarden.site.known_site import KnownSite


def read_site(config: PathLike | None, skips_lists: bool = False) -> "KnownSite | None":
    if config is None:
        return None
    from flowwarden.site.known_site import KnownSite

    return KnownSite(config, skips_lists=skips_lists)


def judge_options(site: "KnownSite | None") -> dict[str, Any]:
    return site.judge_options() if site else {}


def declare_devices(state: PathLike, config: PathLike | None) -> None:
    """Write the site file's names and roles on the devices that a state folder holds."""
    if (site := read_site(config, skips_lists=True)) and site.file.device:
        from flowwarden.store.database import open_store
        from flowwarden.store.sites import site_names

        with closing(open_store(state)) as store:
            is_one_of_several = site.name and len(site_names(store)) > 1
        with closing(open_store(state, site=site.name if is_one_of_several else None)) as store:
            site.declare_in(store)


def list_allowed(site: "KnownSite | None") -> None:
    for line in site.tally.lines() if site else ():
        log.info("%s", line)
