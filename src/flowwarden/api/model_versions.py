"""The versions of the model in a state folder."""

from contextlib import closing
from typing import Any

from flowwarden.errors import InputError
from flowwarden.io.files import PathLike
from flowwarden.store import stored_models
from flowwarden.store.answers import login_name
from flowwarden.store.database import open_store
from flowwarden.text import rfc3339


def model_versions(state: PathLike) -> list[dict[str, Any]]:
    """Oldest first: version, site, created_at, origin, description, in_use and pinned.

    Args:
        state: The folder of a `watch` or `scan`.
    """
    with closing(open_store(state)) as store:
        rows = stored_models.model_versions(store)
    return [row | {"created_at": rfc3339(row["created_at"])} for row in rows]


def roll_back(state: PathLike, version: int) -> None:
    """Use this version, in a running `watch` too, until the newest one is chosen again.

    Args:
        state: The folder of a `watch` or `scan`.
        version: A number that `model_versions` lists. Only its own site is affected.
    """
    with closing(open_store(state)) as store:
        stored_models.roll_back(store, version, login_name())


def export_model(
    state: PathLike, output: PathLike, version: int | None = None, *, site: str | None = None
) -> None:
    """Write a version of the model as a model file.

    Args:
        state: The folder of a `watch` or `scan`.
        output: The file to write.
        version: By default, the one in use.
        site: Whose version in use, where the folder holds several sites.
    """
    with closing(open_store(state, site=site)) as store:
        if version is None and site is None and len(stored_models.chosen_models(store)) > 1:
            raise InputError(f"{state}: holds the models of several sites; name one with --site")
        choice = stored_models.chosen_model(store)
        stored_models.load_model(store, version or (choice.version if choice else 1)).save(output)
