import gzip
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest

from datamodules.errors import InputError
from datamodules.events import aedat, arrays, reader, text
from datamodules.events.raw import ReadOptions
from datamodules.events.reader import read_recording
from datamodules.events.recording import make_events
from tests import trees

EVENTS = trees.blob(0, 0, 1200)
ROWS = [(t, x, y, p) for x, y, t, p in EVENTS.tolist()]


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_EVENTS", 500)
    monkeypatch.setattr(aedat, "CHUNK_EVENTS", 500)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 5000)


def assert_reads_right(path, **options):
    recording = read_recording(path, ReadOptions(**options))
    assert recording.events.tolist() == EVENTS.tolist()
    assert recording.sensor_size == (128, 128)


def assert_refused(path, cause, **options):
    with pytest.raises(InputError, match=f"{Path(path).name}: .*{cause}"):
        read_recording(path, ReadOptions(**options))


def csv(header, row="{t},{x},{y},{p}", newline="\n", rows=ROWS):
    lines = [
        row.format(
            t=t,
            x=x,
            y=y,
            p=p,
            sign=2 * p - 1,
            s=f"{t / 1e6:.6f}",
            ms=str(t / 1000).replace(".", ","),
            word=bool(p),
            epoch=t + 1_700_000_000 * 10**6,
        )
        for t, x, y, p in rows
    ]
    path = Path("events.csv")
    path.write_bytes(newline.join([*header, *lines, ""]).encode())
    return path


def shifted(by):
    return make_events(EVENTS["t"] + by, EVENTS["x"], EVENTS["y"], EVENTS["p"])


@pytest.mark.parametrize(
    ("header", "row", "newline"),
    [
        (["t,x,y,p"], "{t},{x},{y},{p}", "\n"),
        (["t;x;y;p"], "{t};{x};{y};{p}", "\r\n"),
        (["t\tx\ty\tp"], "{t}\t{x}\t{y}\t{p}", "\r"),
        (["t   x y p"], "  {t}  {x} {y} {p} ", "\n"),
        (["\ufeffX, Y, Polarity, TimeStamp"], "{x}, {y}, {sign}, {epoch}", "\n"),
        (["Walk 3, 12 May 2024, camera 2", "", "t,x,y,p", ",,,"], "{t},{x},{y},{p}\n,,,\n", "\n"),
        (["sep=;", "Time [ms];x;y;pol"], "{ms};{x};{y};{word}", "\n"),
        (["# timestamp (s) x y polarity"], "{s} {x} {y} {p}", "\n"),
        (['"t_us","x","y","p"'], '"{t}","{x}","{y}","{p}"', "\n"),
        ([",label,t,x,y,p,"], "7,wave,{t},{x},{y},{p},", "\n"),
        (["# 1 2 3", "t,x,y,p"], "{t},{x},{y},{p} # seen\n# a comment", "\n"),
        (["t,x,y,p"], "{t:.18e},{x:.1f},{y:.1f},{p:.1f}", "\n"),
    ],
)
def test_text_as_people_save_it(header, row, newline):
    path = csv(header, row, newline)
    assert_reads_right(path)
    Path("EVENTS.TXT.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert_reads_right("EVENTS.TXT.gz")


def test_what_cannot_be_told_is_asked_for():
    path = csv(["A title"], "{x} {y} {p} {s}")
    assert_refused(path, "--columns")
    assert_refused(path, "--time_unit", columns="x,y,p,t")
    assert_refused(path, "4 columns", columns="x,y,t")
    assert_reads_right(path, columns="x,y,p,t", time_unit="s")
    assert_refused(csv(["t,time,x,y"]), "could each be the column t")
    assert_refused(csv(["t,x,y,p"], "{t}000,{x},{y},{p}"), "--time_unit ns")
    assert_reads_right("events.csv", time_unit="ns")
    assert_refused(
        csv(["t,x,y,p"], rows=[(t // 1000, *rest) for t, *rest in ROWS]), "--time_unit ms"
    )


def test_missing_polarity_is_on_and_said_so():
    recording = read_recording(csv(["t,x,y"], "{t},{x},{y}"))
    assert recording.events["p"].all()
    assert any("polarity" in note for note in recording.assumptions)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("5,6", "line 702 is truncated"),
        ("#DIV/0!,6,7,1", "line 702"),
        ("5,oops,7,1", "line 702"),
        ("5,128,7,1", "x = 128 is off the sensor"),
        ("5,6,-1,1", "y = -1"),
        ("5,6,7,2", "polarity"),
        ("5,6.5,7,1", "fractions"),
        ("nan,6,7,1", "NaN"),
    ],
)
def test_a_bad_row_is_named(row, cause):
    lines = csv(["t,x,y,p"]).read_text().splitlines()
    Path("events.csv").write_text("\n".join([*lines[:701], row, *lines[701:]]))
    assert_refused("events.csv", cause, sensor_size=(128, 128))


def test_text_cut_inside_its_last_time():
    path = csv(["x,y,p,t"], "{x},{y},{p},{t}")
    path.write_bytes(path.read_bytes()[:-3])
    assert_refused(path, "truncated")


def test_numpy_and_hdf5():
    table = np.array(ROWS)
    np.save("named.npy", EVENTS)
    np.save("table.npy", np.asfortranarray(table))
    np.savez_compressed(
        "keys.npz",
        Timestamp=EVENTS["t"].astype(np.uint32),
        X=EVENTS["x"],
        Y=EVENTS["y"],
        polarity=EVENTS["p"] > 0,
    )
    np.savez("inside.npz", events=EVENTS, label=3)
    with h5py.File("group.h5", "w") as file:
        for name in "txyp":
            file[f"events/{name}"] = EVENTS[name]
        file.attrs.update(width=128, height=128)
    with h5py.File("compound.hdf5", "w") as file:
        file["CD/events"] = EVENTS
    for name in ("named.npy", "keys.npz", "inside.npz", "group.h5", "compound.hdf5"):
        assert_reads_right(name)
    assert read_recording("group.h5").sensor_is_stated
    assert_refused("table.npy", "--columns")
    assert_reads_right("table.npy", columns="t,x,y,p")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung").absolute(),)


def test_no_pickle_is_loaded():
    trap = np.array([Trap()])
    np.save("objects.npy", trap)
    np.savez("objects.npz", t=trap, x=[1], y=[1])
    Path("pickle.npy").write_bytes(pickle.dumps(Trap()))
    assert_refused("objects.npy", "pickled")
    assert_refused("objects.npz", "pickled")
    assert_refused("pickle.npy", "unreadable")
    assert not Path("sprung").exists()


def write_aedat4(path, events):
    import faery

    ordered = np.zeros(len(events), faery.EVENTS_DTYPE)
    for ours, theirs in zip("txyp", ("t", "x", "y", "on"), strict=True):
        ordered[theirs] = events[ours]
    faery.events_stream_from_array(ordered, (128, 128)).to_file(path)
    return path


WRITERS = {
    "v2.aedat": trees.write_aedat2,
    "v3.aedat": trees.write_aedat3,
    "v4.aedat4": write_aedat4,
    "cd.dat": trees.write_dat,
    "evt2.raw": trees.write_evt2,
    "evt3.raw": trees.write_evt3,
    "events.npz": trees.write_npz,
    "events.npy": np.save,
}


@pytest.mark.parametrize("name", WRITERS)
def test_binary_formats_whole_truncated_and_empty(name):
    path = Path(name)
    WRITERS[name](path, shifted(7000))
    assert_reads_right(path)
    path.write_bytes(
        path.read_bytes()[
            : path.stat().st_size // 16 * 8 + (1 if name.endswith(("raw", "dat")) else 0)
        ]
    )
    if name.endswith(("raw", "dat")):
        WRITERS[name](path, EVENTS)
        path.write_bytes(path.read_bytes()[:-3])
    assert_refused(path, "truncated")
    path.write_bytes(b"")
    assert_refused(path, "empty")


def test_davis_addresses():
    recording = read_recording(
        trees.write_aedat2(Path("davis.aedat"), EVENTS, "eu.seebetter.ini.chips.davis.DAVIS240C")
    )
    assert recording.events.tolist() == EVENTS.tolist()
    assert recording.sensor_size == (240, 180)


def test_wrapped_clocks():
    assert_reads_right(trees.write_aedat2(Path("wrapped.aedat"), shifted(2**32 - 300_000)))
    assert_reads_right(trees.write_aedat3(Path("overflow.aedat"), shifted(2**31 - 300_000)))
    np.savez(
        "signed.npz",
        t=(EVENTS["t"] + 2**31 - 300_000).astype(np.int32),
        x=EVENTS["x"],
        y=EVENTS["y"],
        p=EVENTS["p"],
    )
    assert_reads_right("signed.npz")


def test_unsorted_rows_are_sorted_but_a_restarted_clock_is_refused():
    for order in (
        np.random.default_rng(0).permutation(1200),
        np.arange(1200)[::-1],
        np.argsort(EVENTS["p"], kind="stable"),
    ):
        events = read_recording(trees.write_npz(Path("mixed.npz"), EVENTS[order])).events
        assert events["t"].tolist() == EVENTS["t"].tolist()
        assert sorted(events.tolist()) == sorted(EVENTS.tolist())
    assert_refused(trees.write_npz(Path("twice.npz"), np.tile(EVENTS, 2)), "jump back")


def test_limits(monkeypatch):
    monkeypatch.setattr(reader, "MAX_EVENTS", 1000)
    assert_refused(trees.write_npz(Path("long.npz"), EVENTS), "over 1,000 events")
    assert_refused(trees.write_npz(Path("wide.npz"), EVENTS, width=5000, height=10), "limit")
    assert_refused(trees.write_npz(Path("future.npz"), EVENTS, format_version=2), "newer kinespike")
