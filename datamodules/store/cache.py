"""All the stores of this user: where they are, and listing, pruning and clearing them."""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NoReturn

from platformdirs import user_cache_path

from datamodules.events.sources import digest
from datamodules.store.index import Index, locked

log = logging.getLogger(__name__)


class _Busy(Exception):
    """Another job is preparing this store, and will prune it."""


def stores_folder() -> Path:
    """In the user's cache or, where that is read-only, in a folder that ends with the job."""
    chosen = os.environ.get("KINESPIKE_CACHE")
    folder = Path(chosen or user_cache_path("kinespike")).expanduser() / "stores"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder if os.access(folder, os.W_OK) else Path(_temporary(folder).name)


@cache
def _temporary(instead_of: Path) -> tempfile.TemporaryDirectory[str]:
    log.info(
        "%s is not writable, so each job parses its data anew; set KINESPIKE_CACHE", instead_of
    )
    return tempfile.TemporaryDirectory(prefix="kinespike-")


def store_folder(dataset: str) -> Path:
    return stores_folder() / digest([dataset])


def prune_stores(but: Path | None = None) -> None:
    def give_up() -> NoReturn:
        raise _Busy

    for folder in _folders():
        if folder != but:
            with suppress(_Busy), locked(folder, give_up) as index:
                index.prune()


def stores() -> Iterator[Index]:
    return map(Index.read, _folders())


def clear_store(folder: Path) -> None:
    with locked(folder, lambda: log.info("Waiting for a job that is preparing this store")):
        shutil.rmtree(folder)


def _folders() -> list[Path]:
    """Only those named as ours are, since they may be deleted."""
    folders = sorted(stores_folder().iterdir())
    return [path for path in folders if re.fullmatch(r"[0-9a-f]{24}", path.name) and path.is_dir()]
