"""What noise and grain leave of clean recordings: python -m benchmarks.noise RECORDING...

Each gets simulated sensor noise, and each video also Gaussian grain, saved with and without loss.
"""

import sys
import tempfile
from pathlib import Path

import av
import numpy as np

from datamodules.events import files
from datamodules.events.converter import video_to_events
from datamodules.events.reader import EventStream, read_recording
from datamodules.events.recording import in_time_order, join
from datamodules.transforms import BackgroundNoise, NoiseFilter

NOISE_HZ = (0, 1, 5)
GRAINS = ((3, "ffv1"), (6, "ffv1"), (12, "ffv1"), (20, "ffv1"), (6, "libx264"))
CELL, BIN_US = 4, 100_000

rng = np.random.default_rng(0)


def kept_in_noise(recording, hz):
    """The share of its own events that pass."""
    own = recording.events.copy()
    own["p"] = 2  # a mark, which the filter does not read
    events = BackgroundNoise(recording.sensor_size, recording.span_us, hz, rng)(own)
    return np.sum(NoiseFilter(recording.sensor_size)(events)["p"] == 2) / len(own)


def likeness(events, clean):
    """Their number over the clean events', and the cosine of their counts in cells."""
    both = join([events, clean])
    cells = both["t"] // BIN_US, both["y"] // CELL, both["x"] // CELL, both["p"]
    places = np.ravel_multi_index(cells, [int(axis.max()) + 1 for axis in cells])
    ours, theirs = (
        np.bincount(part, minlength=places.max() + 1) for part in np.split(places, [len(events)])
    )
    return len(events) / len(clean), ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs)


def in_grain(path, grain, codec, copy):
    """The likeness to the clean video's events, with no smoothing and as the reader gives them."""
    with av.open(str(path)) as source, av.open(str(copy), "w") as video:
        own = source.streams.video[0]
        stream = video.add_stream(
            codec, own.average_rate, width=own.codec_context.width, height=own.codec_context.height
        )
        stream.codec_context.pix_fmt = "gray" if codec == "ffv1" else "yuv420p"
        for frame in source.decode(own):
            image = rng.normal(frame.to_ndarray(format="gray"), grain).round().clip(0, 255)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image.astype("u1"), "gray")))
        video.mux(stream.encode())
    with av.open(str(copy)) as video:
        frames = ((round(1e6 * f.time), f.to_ndarray(format="gray")) for f in video.decode(video=0))
        plain = in_time_order(join(list(video_to_events(frames))))
    clean = EventStream(path).read_all()
    return *likeness(plain, clean), *likeness(EventStream(copy).read_all(), clean)


if __name__ == "__main__":
    paths = [Path(name) for name in sys.argv[1:]]
    shares = [[kept_in_noise(clip, hz) for hz in NOISE_HZ] for clip in map(read_recording, paths)]
    for hz, share in zip(NOISE_HZ, np.mean(shares, 0), strict=True):
        print(f"noise of {hz} Hz: {share:.1%} of the {len(paths)} recordings' own events are kept")
    videos = [path for path in paths if files.kind(path) in files.VIDEO]
    with tempfile.TemporaryDirectory() as folder:
        for grain, codec in GRAINS if videos else ():
            rows = [in_grain(path, grain, codec, Path(folder, "copy.mkv")) for path in videos]
            line = "grain of {}, {}: x{:.2f} events, cosine {:.2f}; smoothed x{:.2f}, {:.2f}"
            print(line.format(grain, codec, *np.mean(rows, 0)))
