"""Reading a window, packing and keeping change no frame."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from datamodules import base, frame_cache
from datamodules.clip_set import View
from datamodules.frame_cache import FrameCache, spare_bytes
from datamodules.loading import HOST
from datamodules.packing import Bits, Bytes, Sparse, unpacked
from datamodules.transforms import Mirror, Window
from tests.devices import loaders

# A device that holds no data, but has a GPU's way through the loader.
META = torch.device("meta")
SHAPES = st.tuples(st.integers(1, 3), st.integers(1, 5), st.just(8))
FLOATS = st.sampled_from([0, 0, 0, 1, 255]) | st.sampled_from([256, -1, 0.5, 2.0**100])


@pytest.mark.parametrize(
    ("packing", "dtype", "values"),
    [
        (Bits(), np.uint8, st.integers(0, 1)),
        (Bytes(is_float=False), np.uint8, st.integers(0, 255)),
        (Bytes(is_float=True), np.float32, FLOATS),
        (Sparse(), np.float32, FLOATS),
    ],
)
@given(data=st.data())
def test_packing_loses_nothing(packing, dtype, values, data):
    streams = data.draw(st.lists(arrays(dtype, SHAPES, elements=values), min_size=1, max_size=2))
    found = unpacked(packing, packing.pack(*streams), [frames.shape for frames in streams])
    torch.testing.assert_close(found, list(map(torch.from_numpy, streams)), rtol=0, atol=0)


@pytest.mark.parametrize("window_ms", [None, 0.001, 200, 900])
def test_a_view_is_as_if_the_whole_clip_were_read(window_ms, walkers):
    clips = loaders.walks(walkers, window_ms=window_ms).clips("train")

    @given(st.integers(0, 24), st.floats(0, 1), st.just(1) | st.floats(1e-6, 1), st.booleans())
    def check(clip, position, share, mirrored):
        whole = clips.store.clips[clips.rows[clip]].source.read()
        if mirrored:
            whole = replace(whole, events=Mirror(whole.sensor_size)(whole.events))
        if share < 1:
            span_us = math.ceil(share * whole.span_us)
            whole = replace(whole, events=Window(span_us, position)(whole.events), span_us=span_us)
        expected = clips.preprocessing.select(whole, position)
        found = clips.recording(View(clip, position, share, mirrored))
        assert found.events.tolist() == expected.events.tolist()
        assert found.span_us == expected.span_us

    check()


def test_a_window_is_read_from_the_source_if_the_store_is_gone(walkers, tmp_path, monkeypatch):
    monkeypatch.setenv("KINESPIKE_CACHE", str(tmp_path))
    clips = loaders.walks(walkers, window_ms=200).clips("train")
    before = clips.recording(View(0)).events.tolist()
    clips.store.clips[clips.rows[0]].file.unlink()
    assert clips.recording(View(0)).events.tolist() == before != []


@pytest.mark.parametrize("make", loaders.MODULES)
def test_kept_frames_are_the_same(make, gestures):
    kept, made = (loaders.two_epochs(make(gestures, keep_gib=gib)) for gib in (None, 0))
    torch.testing.assert_close(kept, made, rtol=0, atol=0)


def test_packed_batches_come_through_a_worker(gestures):
    options = {"frame_size": (15, 9), "window_ms": 200}
    expected = loaders.two_epochs(loaders.episodes(gestures, **options))
    data = loaders.episodes(gestures, num_workers=1, **options)
    found = loaders.two_epochs(loaders.bound(data, torch.device("cpu", 0)))  # unequal to HOST
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("on_device", "on_host", "place"), [(1e6, 1e6, META), (1, 1e6, HOST), (1, 1, None)]
)
def test_frames_are_kept_where_there_is_room(on_device, on_host, place, walkers, monkeypatch):
    monkeypatch.setattr(base, "spare_bytes", lambda at, _: on_host if at == HOST else on_device)
    data = loaders.bound(loaders.walks(walkers), META)
    loader = data.train_dataloader()
    assert getattr(loader.dataset.clips.cache, "place", None) == place
    assert next(iter(loader)).frames.device == META
    data.trainer.state.finished = True
    assert next(iter(data.train_dataloader())).frames.device == HOST


def test_room_is_a_share_of_free_memory(monkeypatch):
    gib = frame_cache.GIB
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (16 * gib, 80 * gib))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * gib))
    assert spare_bytes(torch.device("cuda", 1), 8) == 2 * gib
    assert [spare_bytes(HOST, ranks) for ranks in (1, 8)] == [4 * gib, 2 * gib]


def test_a_cache_stays_within_its_room_when_later_clips_pack_worse():
    cache = FrameCache(Bytes(is_float=True), 10, HOST, HOST)
    clips = [cache.add(count, [np.full(4, count, np.float32)]) for count in (1, 300, 2, 3)]
    assert [count in cache for count in (1, 300, 2, 3)] == [True, False, True, False]
    assert cache.batch(clips, [(4, 4)])[0][:, 0].tolist() == [1, 300, 2, 3]
