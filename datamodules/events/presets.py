"""What the published datasets' files leave unsaid, recognised from where a file lies."""

import os
import re
from dataclasses import asdict, replace
from pathlib import Path

from datamodules.events import casia, files
from datamodules.events.raw import ReadOptions

TONIC_GESTURE = ReadOptions(columns="x,y,p,t", time_unit="ms", sensor_size=(128, 128))
DVS128_GAIT = ReadOptions(columns="t,x,y,p", time_unit="us", sensor_size=(128, 128), y_up=True)
CASIA_B = ReadOptions(sensor_size=casia.SENSOR_SIZE, fps=casia.FPS)


def options_for(path: Path, options: ReadOptions) -> ReadOptions:
    """The options that bear on this file's kind, over those of its dataset."""
    given = {name: value for name, value in asdict(options).items() if value is not None}
    presets = (_preset(place) for place in (path.absolute(), Path(os.path.realpath(path))))
    options = replace(next(filter(None, presets), ReadOptions()), **given)
    for_video = {name: getattr(options, name) for name in ("fps", "contrast", "video_side")}
    if files.is_video(path):
        return ReadOptions(**for_video)
    return replace(options, **{name: getattr(ReadOptions, name) for name in for_video})


def _preset(path: Path) -> ReadOptions | None:
    if re.search(r"/ibmGesture(Train|Test)/user\d+_\w+/\d+\.npy$", path.as_posix()):
        return TONIC_GESTURE
    if re.search(r"/DVS128[-_ ]Gait[^/]*/.*\.txt$", path.as_posix(), re.IGNORECASE):
        return DVS128_GAIT
    return CASIA_B if casia.sequence_at(path) else None
