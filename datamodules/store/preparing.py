"""Bringing a dataset's store up to date, file by file."""

import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path

from datamodules.errors import InputError
from datamodules.events.parallel import parallel_map
from datamodules.events.reader import naming_file
from datamodules.events.sources import Source, content_digest, digest, stamp
from datamodules.store.cache import prune_stores, store_folder
from datamodules.store.clips import Store, StoredClip, Summary, write_clip
from datamodules.store.index import NO_FILE, Index, SourceFile, locked, modification

SECONDS_BETWEEN_SAVES = 10  # the most work that a killed job loses

log = logging.getLogger(__name__)


def open_store(dataset: str, sources: Sequence[Source]) -> Store:
    """The clips of these sources, of which only those that are new or changed are parsed.

    Args:
        dataset: Names the store: the dataset's folder, or what was simulated.
    """
    folder = store_folder(dataset)
    prune_stores(but=folder)
    waiting = "Waiting for another job that is preparing the same data"
    with locked(folder, lambda: log.info(waiting)) as index:
        folder.mkdir(exist_ok=True, mode=0o700)
        index.dataset = dataset
        try:
            return _update(index, sources)
        finally:
            index.prune()


def _update(index: Index, sources: Sequence[Source]) -> Store:
    on_disk = set(os.listdir(index.folder))
    known = {
        key: summary
        for key, summary in index.summaries().items()
        if index.clip_file(key).name in on_disk
    }
    paths = [_real_path(source) for source in sources]
    _check_files(index, dict(zip(paths, sources, strict=True)))
    files = [index.files[path] for path in paths]
    source_digests = [
        digest([file.content, source.part()]) for file, source in zip(files, sources, strict=True)
    ]
    keys = [
        digest([source_digest, source.settings()])
        for source_digest, source in zip(source_digests, sources, strict=True)
    ]

    def save() -> None:
        for file, key in zip(files, keys, strict=True):
            if key in known:
                file.clips[key] = known[key]
        index.save()

    missing = {key: source for key, source in zip(keys, sources, strict=True) if key not in known}
    jobs = [(source, index.clip_file(key)) for key, source in missing.items()]
    saved_at = time.monotonic()
    try:
        for key, outcome in zip(missing, parallel_map(_write, jobs, "Preparing"), strict=True):
            if isinstance(outcome, InputError):
                raise outcome
            known[key] = outcome
            if time.monotonic() > saved_at + SECONDS_BETWEEN_SAVES:
                save()
                saved_at = time.monotonic()
    finally:
        save()
    return Store.of(
        [
            StoredClip(source, index.clip_file(key), source_digest, known[key])
            for source, key, source_digest in zip(sources, keys, source_digests, strict=True)
        ]
    )


def _real_path(source: Source) -> str:
    """A link to a file is listed as itself, so that deleting the link deletes the clip."""
    if source.path is None:
        return NO_FILE
    return os.path.join(os.path.realpath(source.path.parent), source.path.name)


def _check_files(index: Index, sources: dict[str, Source]) -> None:
    """List each file with its present content. One that is rewritten loses its clips."""
    changed = {}
    for path, source in sources.items():
        file = index.files.setdefault(path, SourceFile())
        if source.path is None:
            file.clips = {}  # no file says when they are outdated, so only those in use are kept
            continue
        with naming_file(source.path):
            now = stamp(source.path)
        if now != file.stamp:
            changed[path] = SourceFile(now, modification(path) or "")
    contents = parallel_map(_content, [Path(path) for path in changed], "Checking")
    for (path, file), content in zip(changed.items(), contents, strict=True):
        file.content = content
        if content == index.files[path].content:
            file.clips = index.files[path].clips
        index.files[path] = file


def _content(path: Path) -> str:
    with naming_file(path):
        return content_digest(path)


def _write(job: tuple[Source, Path]) -> Summary | InputError:
    """Gives its error back, so that the first bad file in order is the one that is named."""
    try:
        return write_clip(*job)
    except InputError as error:
        return error
