"""Files as cameras, simulators and other libraries write them, made from their descriptions."""

import struct
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from datamodules.errors import InputError
from datamodules.events.raw import ReadOptions
from datamodules.events.reader import read_recording
from datamodules.events.recording import make_events
from tests import trees

# Top left and mostly ON, so that no flip or swap goes unseen.
_rng = np.random.default_rng(0)
T, X, Y = np.arange(2000) * 500, _rng.integers(10, 40, 2000), _rng.integers(8, 25, 2000)
P = (_rng.random(2000) < 0.8).astype(np.int64)
SCENE = make_events(T, X, Y, P)


def assert_scene(path, stated=None, **options):
    recording = read_recording(path, ReadOptions(**options))
    assert recording.events.tolist() == SCENE.tolist()
    assert (recording.sensor_size if recording.sensor_is_stated else None) == stated


def assert_refused(path, cause, **options):
    with pytest.raises(InputError, match=cause) as refusal:
        read_recording(path, ReadOptions(**options))
    assert "damaged" not in str(refusal.value)


def written(name, content):
    Path(name).write_bytes(content)
    return name


def aedat2(comment, addresses, others=()):
    rows = np.stack([addresses, T], 1)
    for address in others:
        rows = np.insert(rows, 5, [address, T[5]], axis=0)
    header = f"#!AER-DAT2.0\r\n# {comment}\r\n".encode()
    return written("a.aedat", header + rows.astype(">u4").tobytes())


def davis_addresses(width, height):
    return (width - 1 - X) << 12 | (height - 1 - Y) << 22 | P << 11


@pytest.mark.parametrize(
    ("size", "addresses"),
    [((346, 260), davis_addresses(346, 260)), ((640, 480), (639 - X) << 1 | (479 - Y) << 11 | P)],
)
def test_aedat2_that_names_no_chip(size, addresses):
    path = aedat2("created by v2e", addresses)
    assert_refused(path, "names no chip.*--sensor_size {}x{}".format(*size))
    assert_scene(path, size, sensor_size=size)


def test_aedat2_whose_addresses_fit_no_chip():
    assert_refused(aedat2("no chip", X << 24 | 0x3FF), "addresses are not those")
    assert_refused(aedat2("AEChip: DVS128", davis_addresses(346, 260)), "do not fit its chip")


@pytest.mark.parametrize(("chip", "size"), [("DVS240", (240, 180)), ("Davis128", (128, 128))])
def test_aedat2_chips_among_frames_imu_samples_and_triggers(chip, size):
    comment = f"AEChip: eu.seebetter.ini.chips.davis.{chip}"
    assert_scene(aedat2(comment, davis_addresses(*size), [0x8000_0123, 0x9000_0C00, 0x402]), size)


def test_dvs128_words_with_bit_31_are_no_pixels():
    addresses = (127 - X) << 1 | (127 - Y) << 8 | 1 - P
    assert_scene(aedat2("AEChip: DVS128", addresses, [0x8000_0000]), (128, 128))


def aedat3(*packets):
    body = np.stack([X << 17 | Y << 2 | P << 1 | 1, T], 1).astype("<u4").tobytes()
    content = b"#!AER-DAT3.1\r\n#Source 1: DVS128\r\n#!END-HEADER\r\n"
    for kind, source, capacity in packets:
        content += struct.pack("<HHIIIIII", kind, source, 8, 4, 0, capacity, len(T), len(T)) + body
    return written("a.aedat", content)


def test_aedat3_of_two_cameras_or_compressed():
    assert_scene(aedat3((1, 1, len(T))), (128, 128))
    assert_refused(aedat3((1, 1, len(T)), (1, 2, len(T))), "2 cameras")
    assert_refused(aedat3((0x8001, 1, 8 * len(T))), "compressed")  # capacity is then in bytes


def saved_by_faery(name):
    import faery

    events = np.zeros(len(T), faery.EVENTS_DTYPE)
    events["t"], events["x"], events["y"], events["on"] = T, X, Y, P
    faery.events_stream_from_array(events, (346, 260)).to_file(Path(name))
    return Path(name)


def test_aedat4_with_a_stream_of_boxes():
    content = saved_by_faery("a.aedat4").read_bytes()
    assert b">EVTS<" in content  # the type identifier, in the header's XML
    assert_refused(
        written("a.aedat4", content.replace(b">EVTS<", b">BBOX<")), "stream of type BBOX"
    )


def raw(encoding, words, dtype):
    header = f"% {encoding}\n% geometry 640x480\n% end\n".encode()
    return written("a.raw", header + np.concatenate(words).astype(dtype).tobytes())


def test_evt2_events_before_the_first_time_are_dropped():
    t = T + 6_400_000
    words = np.stack([8 << 28 | t >> 6, P << 28 | (t & 63) << 22 | X << 11 | Y], 1).ravel()
    assert_scene(raw("evt 2.0", [[1 << 28 | 7 << 11 | 5] * 20, words], "<u4"), (640, 480))


def test_evt3_events_before_the_first_time_are_dropped():
    t = T + 6_400_000
    words = np.stack([8 << 12 | t >> 12, 6 << 12 | t & 4095, Y, 2 << 12 | P << 11 | X], 1).ravel()
    assert_scene(raw("evt 3.0", [[5, 2 << 12 | 7] * 20, words], "<u2"), (640, 480))


@pytest.mark.parametrize("encoding", ["evt 2.1", "format EVT21;height=480;width=640"])
def test_evt21_is_refused_with_the_way_to_convert_it(encoding):
    words = P << 60 | (T & 63) << 54 | (X & ~31) << 43 | Y << 32 | 1 << (X & 31)
    assert_refused(raw(encoding, [words], "<u8"), "EVT 2.1 .* metavision_file_to_dat")


def test_dat_of_type_0():
    rows = np.stack([T, X | Y << 14 | P << 28], 1).astype("<u4")
    assert_scene(written("car_td.dat", b"% Version 2\n\x00\x08" + rows.tobytes()))


def test_hdf5_with_blosc():
    """Another process writes it, so that only the reader can have registered the filter."""
    trees.write_npz(Path("scene.npz"), SCENE)
    program = (
        "import h5py, hdf5plugin, numpy\n"
        "with h5py.File('dsec.h5', 'w') as file:\n"
        "    for name, values in numpy.load('scene.npz').items():\n"
        "        file.create_dataset(f'events/{name}', data=values, **hdf5plugin.Blosc('zstd'))\n"
        "    file['t_offset'] = 7"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert_scene("dsec.h5")


def test_hdf5_beside_an_imu_table():
    with h5py.File("a.h5", "w") as file:
        file.update({f"events/{name}": SCENE[name] for name in "txyp"})
        file["imu/acceleration"] = np.zeros((10, 3))
    assert_scene("a.h5")


def test_hdf5_with_a_geometry():
    with h5py.File("a.hdf5", "w") as file:
        file.attrs["geometry"] = "640x480"
        file["CD/events"] = SCENE
        file["EXT_TRIGGER/events"] = np.zeros(2, [("p", "i2"), ("t", "i8"), ("id", "i2")])
    assert_scene("a.hdf5", (640, 480))


def test_hdf5_with_a_filter_that_is_missing():
    with h5py.File("a.hdf5", "w") as file:
        table = file.create_dataset(
            "CD/events",
            (9,),
            SCENE.dtype,
            chunks=(9,),
            compression=0x8ECF,
            allow_unknown_filter=True,
        )
        table.id.write_direct_chunk((0,), bytes(64))
    assert_refused("a.hdf5", "filter 36559.*ECF")


def text(header, columns, formats="%d", separator=" "):
    np.savetxt("a.txt", np.stack(columns, 1), formats, separator, header=header, comments="")
    return "a.txt"


@pytest.mark.parametrize("columns", [None, "t,x,y,p"])
def test_a_remark_in_a_columns_name(columns):
    assert_scene(text("t,x,y,polarity (0/1)", [T, X, Y, P], separator=","), columns=columns)


def test_faerys_csv():
    assert_scene(saved_by_faery("a.csv"), (346, 260))


def test_a_sentence_that_lists_the_columns():
    header = (
        "#!events.txt\n"
        "# Format is time (float s), x, y, polarity (0=off, 1=on) as specified at "
        "http://example.org/data.html\n"
        "# Creation time: 1 2 2020"
    )
    path = text(header, [T / 1e6, X, Y, P], "%.6f %d %d %d")
    assert_scene(path)
    assert_scene(path, columns="t,x,y,p", time_unit="s")
    path = text(header, [T / 1e6, X, Y, P, 1 - P], "%.6f %d %d %d %d")  # with labels of noise
    assert_refused(path, "--columns")
    assert_scene(path, columns="t,x,y,p,_", time_unit="s")
    assert_scene(text("# columns: x y p t", [X, Y, P, T]))


def test_a_sentence_that_only_mentions_them_is_a_title():
    path = text("# x and y over time for one walk", [T, X, Y, P])
    assert_refused(path, "--columns")
    assert_scene(path, columns="t,x,y,p")
