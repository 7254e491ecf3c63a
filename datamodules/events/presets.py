"""What the published datasets' files leave unsaid, recognised from where a file lies."""

import re
from dataclasses import asdict, replace
from pathlib import Path

from datamodules.events import casia
from datamodules.events.raw import ReadOptions

TONIC_GESTURE = ReadOptions(columns="x,y,p,t", time_unit="ms", sensor_size=(128, 128))
DVS128_GAIT = ReadOptions(columns="t,x,y,p", time_unit="us", sensor_size=(128, 128))
CASIA_B = ReadOptions(sensor_size=casia.SENSOR_SIZE, fps=casia.FPS)


def options_for(path: Path, options: ReadOptions) -> ReadOptions:
    """``options``, with its gaps filled if the path is that of a file in one of the datasets."""
    place = path.absolute().as_posix()
    if re.search(r"/ibmGesture(Train|Test)/user\d+_\w+/\d+\.npy$", place):
        preset = TONIC_GESTURE
    elif re.search(r"/DVS128-Gait[^/]*/.*\.txt$", place, re.IGNORECASE):
        preset = DVS128_GAIT
    elif casia.sequence_at(path):
        preset = CASIA_B
    else:
        return options
    return replace(
        preset, **{name: value for name, value in asdict(options).items() if value is not None}
    )
