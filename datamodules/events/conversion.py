"""Saving a recording as .npz, over nothing but an earlier conversion of the same recording."""

import json
import zipfile
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from pathlib import Path

import numpy as np

from datamodules.atomic import locked
from datamodules.errors import InputError, printable
from datamodules.events.arrays import write_npz
from datamodules.events.presets import options_for
from datamodules.events.raw import ReadOptions
from datamodules.events.reader import naming_file, read_recording
from datamodules.events.recording import MAX_SENSOR_SIDE
from datamodules.events.sources import content_digest, converter_version


class Outcome(StrEnum):
    CONVERTED = "converted"
    UP_TO_DATE = "up to date"
    BLANK = "blank"


@dataclass(frozen=True)
class Conversion:
    """The target records its source's content and the options, so either file may be moved."""

    source: Path
    target: Path
    options: ReadOptions

    def check(self) -> None:
        """Refuse a target that holds anything but this source's events."""
        if not self.target.exists():
            return
        record = self._saved_record()
        if not record or self.target.samefile(self.source):
            cause = "convert did not make it from another file"
        elif "source_digest" in record:
            if record["source_digest"] == self._source_digest():
                return
            cause = f"it was made from other content than {self.source}"
        elif self._holds_the_sources_events():
            return
        else:
            cause = (
                f"an earlier release made it, and {self.source} gives other events "
                "with these options"
            )
        raise InputError(
            printable(
                f"{self.target} is not overwritten, since {cause}; "
                "choose another destination, or delete it if you no longer need it"
            )
        )

    def run(self) -> Outcome:
        options = json.dumps(asdict(options_for(self.source, self.options)))
        record = {"source_digest": self._source_digest(), "read_options": options}
        if version := converter_version(self.source):
            record["converter_version"] = version
        if self._saved_record() == record:
            return Outcome.UP_TO_DATE
        recording = read_recording(self.source, self.options)
        if not len(recording.events):
            return Outcome.BLANK
        with locked(self.target):
            self.check()
            write_npz(self.target, recording, **record)
        return Outcome.CONVERTED

    def _source_digest(self) -> str:
        with naming_file(self.source):
            return content_digest(self.source)

    def _saved_record(self) -> dict[str, str]:
        """Earlier releases wrote only ``source``, a stamp of the file's place and times."""
        names = ("source_digest", "read_options", "converter_version", "source")
        try:
            with np.load(self.target) as saved:
                is_ours = "format_version" in saved
                return {name: str(saved[name]) for name in names if is_ours and name in saved}
        except OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile:
            return {}

    def _holds_the_sources_events(self) -> bool:
        """As it reads now, or as it did while video was not scaled and y was never flipped."""
        saved = read_recording(self.target).events
        earlier = replace(self.options, video_side=MAX_SENSOR_SIDE, y_up=False)
        return any(
            np.array_equal(read_recording(self.source, options).events, saved)
            for options in (self.options, earlier)
        )
