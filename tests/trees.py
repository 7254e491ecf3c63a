"""Recordings and datasets on disk, written from the formats' descriptions and not by our code."""

import struct

import av
import numpy as np
from PIL import Image

from datamodules.events.recording import make_events


def blob(kind, seed, count=1500, span_us=600_000, size=128):
    """Events around a moving bar, whose place and angle depend on ``kind``."""
    rng = np.random.default_rng([kind, seed])
    t = np.sort(rng.integers(0, span_us, count))
    t -= t[0]
    along, angle = rng.uniform(-14, 14, count), 0.6 * kind
    centre = 64 + 34 * np.array([np.cos(1.1 * kind), np.sin(1.1 * kind)]) + rng.normal(0, 1, 2)
    x = centre[0] + along * np.cos(angle) + 8 * t / span_us + rng.normal(0, 1, count)
    y = centre[1] + along * np.sin(angle) + rng.normal(0, 1, count)
    x, y = ((axis.clip(0, 127) * size / 128).astype(int) for axis in (x, y))
    return make_events(t, x, y, rng.integers(0, 2, count))


def parent_made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_npz(path, events, **extra):
    np.savez(parent_made(path), **{name: events[name] for name in "txyp"}, **extra)
    return path


def class_folders(root, classes, clips, seed=0):
    for kind in range(classes):
        for clip in range(clips):
            write_npz(root / f"c{kind}" / f"{clip}.npz", blob(kind, 1000 * seed + clip))
    return root


def litter(root):
    for folder in [root, *(path for path in root.rglob("*") if path.is_dir())]:
        first = next(folder.iterdir(), folder)
        (folder / f"._{first.name}").write_bytes(b"\x00\x05\x16\x07")
        (folder / ".DS_Store").write_bytes(b"\x00\x00\x00\x01Bud1")


def write_aedat2(path, events, chip="ch.unizh.ini.jaer.chip.retina.DVS128"):
    t, x, y, p = (events[name].astype(np.int64) for name in "txyp")
    address = (
        (127 - y) << 8 | (127 - x) << 1 | 1 - p
        if "DVS128" in chip
        else (179 - y) << 22 | (239 - x) << 12 | p << 11
    )
    special = 0x8000 if "DVS128" in chip else 0x8000_0000
    records = np.insert(np.stack([address, t % 2**32], 1), 3, [special, t[2] % 2**32], axis=0)
    path.write_bytes(
        f"#!AER-DAT2.0\r\n# AEChip: {chip}\r\n".encode() + records.astype(">u4").tobytes()
    )
    return path


def write_aedat3(path, events):
    content = b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DVS128\r\n#!END-HEADER\r\n"
    overflows = events["t"] >> 31
    for part in np.split(
        events, sorted({*range(700, len(events), 700), *(np.flatnonzero(np.diff(overflows)) + 1)})
    ):
        t, x, y, p = (part[name].astype(np.int64) for name in "txyp")
        body = np.stack([x << 17 | y << 2 | p << 1 | 1, t % 2**31], 1)
        body = np.vstack([body, [[5 << 17, t[-1] % 2**31]]]).astype("<u4")  # not marked valid
        content += (
            struct.pack("<HHIIIIII", 1, 1, 8, 4, t[0] >> 31, len(body), len(body), len(part))
            + body.tobytes()
        )
        content += struct.pack("<HHIIIIII", 3, 1, 36, 4, 0, 1, 1, 1) + b"\xff" * 36  # an IMU sample
    parent_made(path).write_bytes(content)
    return path


def write_dat(path, events):
    t, x, y, p = (events[name].astype(np.int64) for name in "txyp")
    header = b"% Data file containing CD events\n% Version 2\n% Width 128\n% Height 128\n\x0c\x08"
    path.write_bytes(header + np.stack([t, x | y << 14 | p << 28], 1).astype("<u4").tobytes())
    return path


def write_evt2(path, events):
    t, x, y, p = (events[name].astype(np.int64) for name in "txyp")
    words = np.stack([8 << 28 | t >> 6, p << 28 | (t & 63) << 22 | x << 11 | y], 1)
    path.write_bytes(
        b"% evt 2.0\n% format EVT2;height=128;width=128\n% end\n" + words.astype("<u4").tobytes()
    )
    return path


def write_evt3(path, events):
    t, x, y, p = (events[name].astype(np.int64) for name in "txyp")
    words = np.stack([8 << 12 | t >> 12, 6 << 12 | t & 4095, y, 2 << 12 | p << 11 | x], 1)
    path.write_bytes(
        b"% evt 3.0\n% format EVT3;height=128;width=128\n% end\n" + words.astype("<u2").tobytes()
    )
    return path


def write_video(path, frames, codec="mpeg4"):
    with av.open(str(parent_made(path)), "w") as container:
        stream = container.add_stream(codec, rate=25)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape
        stream.codec_context.pix_fmt = "gray" if codec == "ffv1" else "yuv420p"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
        container.mux(stream.encode())
    return path


def silhouettes(subject, seed, count=5, blank=False):
    frames = np.zeros((count, 240, 320), np.uint8)
    for step, frame in enumerate(frames):
        left = 60 + 3 * step + seed % 100
        frame[100 : 120 + 15 * subject, left : left + 10] = 0 if blank else 255
    return list(frames)


def gesture_clips(user, lighting):
    """Class, start and events of each row of a trial's labels, with the real files' quirks."""
    labels = [2, 1, 3, 4, 5, 6, 7, 8, 8, 9, 10, 11]
    if (user, lighting) == (2, "lab"):
        labels.remove(1)
    return [
        (label, 80_000_000 + row * 700_000, blob(label, 100 * user + 20 * len(lighting) + row, 500))
        for row, label in enumerate(labels)
    ]


TRIALS = [
    (user, lighting) for user in (1, 2, 3, 4, 24, 25, 29) for lighting in ("lab", "fluorescent_led")
]


def gesture_original(root):
    folder = root / "DvsGesture"
    for user, lighting in TRIALS:
        name, clips = f"user{user:02}_{lighting}", gesture_clips(user, lighting)
        parts, rows = [], ["class,startTime_usec,endTime_usec"]
        for label, start, events in clips:
            between = make_events([start - 50], [1], [1], [1])
            parts += [
                between,
                make_events(events["t"] + start, events["x"], events["y"], events["p"]),
            ]
            rows.append(f"{label},{start},{start + 600_000}")
        write_aedat3(folder / f"{name}.aedat", np.concatenate(parts))
        (folder / f"{name}_labels.csv").write_bytes("\r\n".join([*rows, "", ""]).encode())
    for split, in_split in (("train", lambda user: user <= 23), ("test", lambda user: user > 23)):
        names = [f"user{user:02}_{lighting}.aedat" for user, lighting in TRIALS if in_split(user)]
        (folder / f"trials_to_{split}.txt").write_text("\n".join([*names, "", ""]))
    litter(root)
    return root


def gesture_tonic(root):
    for user, lighting in TRIALS:
        folder = (
            root / f"ibmGesture{'Train' if user <= 23 else 'Test'}" / f"user{user:02}_{lighting}"
        )
        for label, _, events in reversed(gesture_clips(user, lighting)):
            table = np.stack([events["x"], events["y"], events["p"], events["t"] / 1000], 1)
            np.save(parent_made(folder / f"{label - 1}.npy"), table)
    litter(root)
    return root


def write_gait_text(path, events):
    np.savetxt(
        parent_made(path),
        np.stack([events["t"] + 93_000_000, events["x"], 127 - events["y"], events["p"]], 1),
        "%d",
    )


def gait_tree(root, splits):
    for number, split in enumerate(splits):
        for person in (0, 1, 10):
            for walk in (1, 2, 3, 22):
                write_gait_text(
                    root / split / str(person) / f"{walk}.txt",
                    blob(person, 100 * number + walk, 400),
                )
    write_gait_text(root / splits[0] / "1" / "22(1).txt", blob(1, 22, 400))
    litter(root)
    return root


CASIA_WALKS = [
    "nm-01",
    "nm-02",
    "nm-03",
    "nm-04",
    "nm-05",
    "nm-06",
    "bg-01",
    "bg-02",
    "cl-01",
    "cl-02",
]


def casia_tree(root, form, subjects=(1, 2, 5)):
    """Two views. Subject 005 lacks a walk, and has a blank one."""
    for subject in subjects:
        for number, walk in enumerate(CASIA_WALKS):
            for view in (18, 90):
                if (subject, walk) == (5, "nm-02"):
                    continue
                name, seed = f"{subject:03}-{walk}-{view:03}", 7 * number + view
                blank = name == "005-bg-01-018"
                folder = root / f"{subject:03}" / walk / f"{view:03}"
                if form == "video":
                    write_video(root / f"{name}.avi", silhouettes(subject, seed, blank=blank))
                elif form == "silhouettes":
                    for step, frame in enumerate(silhouettes(subject, seed, blank=blank)):
                        Image.fromarray(frame).save(
                            parent_made(folder / f"{name}-{step + 31:03}.png")
                        )
                else:
                    for step, part in enumerate(np.split(blob(subject, seed, 300, size=240), 3)):
                        part = part[:0] if blank else part
                        np.savez(
                            parent_made(root / name / f"{step:010}.npz"),
                            x=part["x"],
                            y=part["y"],
                            t=part["t"] * 1000,
                            p=2 * part["p"].astype(int) - 1,
                        )
        if form == "video":
            write_video(root / f"{subject:03}-bkgrd-090.avi", silhouettes(subject, 0, blank=True))
    litter(root)
    return root
