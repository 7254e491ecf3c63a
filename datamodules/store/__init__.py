"""Each dataset's recordings, parsed once and shared by every run and every T.

A store is a cache of biometric data, so it keeps a clip only for as long as its file is there.
"""

from datamodules.store.clips import Store
from datamodules.store.preparing import open_store

__all__ = ["Store", "open_store"]
