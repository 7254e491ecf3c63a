"""Listed transforms, against the same transforms applied by hand and binned by brute force."""

import random
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
from tonic import transforms as tonic

from datamodules import transforms as ours
from datamodules.augmentation import Augmentation
from datamodules.errors import InputError
from datamodules.events.recording import Recording
from datamodules.folder import FolderClasses, FolderFewShot, FolderIdentity
from datamodules.preprocessing import GaitPreprocessing, GesturePreprocessing, Preprocessing
from datamodules.sampling import BatchKey
from datamodules.store import Store
from kinespike.recognition import Recognizer
from kinespike.runs.migration import upgrade_preprocessing
from kinespike.training import train
from tests import trees
from tests.running import FEW_SHOT, QUIET, fit, refusal

OFF = {"spatial_filter": False, "temporal_filter": False, "frame_difference": False}
PLAIN = GesturePreprocessing(frame_size=(16, 16), **OFF)
SENSOR = (128, 128, 2)


def clip():
    return Recording.of(trees.blob(1, 0), (128, 128))


def spec(kind, **arguments):
    return {"class_path": f"{kind.__module__}.{kind.__name__}", "init_args": arguments}


def counts(events, side=128, start=0, span=None):
    span = span or clip().span_us
    frames = np.zeros((4, 2, 16, 16))
    for t, x, y, p in zip(*(events[name].tolist() for name in "txyp"), strict=True):
        frames[(t - start) * 4 // span, p, y * 16 // side, x * 16 // side] += 1
    return frames


@dataclass
class Retype:
    """The same events as floats, shuffled, with booleans or signs for polarity."""

    signed: bool = False

    def __call__(self, events):
        polarity = "i1" if self.signed else "?"
        out = np.zeros(len(events), [("p", polarity), ("t", "f8"), ("y", "f4"), ("x", "f4")])
        for name in "txy":
            out[name] = events[name] + 0.75
        out["p"] = 2 * events["p"].astype(int) - 1 if self.signed else events["p"]
        return out[::-1]


@dataclass
class Put:
    field: str
    value: float

    def __call__(self, events):
        out = events.astype([(name, "f8") for name in events.dtype.names])
        out[self.field][0] = self.value
        return out


class Forgetful:
    def __init__(self, step: int = 1):
        self.every = slice(None, None, step)

    def __call__(self, events):
        return events[self.every]


class Drop:
    """Drops events by one of the ways to get a random number."""

    def __init__(self, way: str):
        self.way, self.own = way, np.random.default_rng()

    def __call__(self, events):
        draw = {
            "numpy": np.random.random,
            "python": random.random,
            "torch": lambda: torch.rand(()).item(),
            "own": self.own.random,
            "unseeded": lambda: np.random.default_rng().random(),
        }[self.way]
        return events[int(700 * draw()) :]


@pytest.mark.parametrize(
    ("kind", "arguments", "side"),
    [
        (tonic.Denoise, {"filter_time": 10_000}, 128),
        (tonic.RandomFlipLR, {"sensor_size": SENSOR, "p": 1}, 128),
        (tonic.Downsample, {"spatial_factor": 0.25}, 32),
        (tonic.Downsample, {"sensor_size": SENSOR, "target_size": (64, 64)}, 64),
        (tonic.CenterCrop, {"sensor_size": SENSOR, "size": 80}, 80),
        (tonic.DropEvent, {"p": 1.0}, 128),
    ],
)
def test_tonics_transforms_in_every_spelling(kind, arguments, side):
    expected = counts(kind(**arguments)(clip().events), side)
    short = {name: value for name, value in arguments.items() if name != "sensor_size"}
    spellings = (
        kind(**arguments),
        spec(kind, **arguments),
        spec(kind, **short),
        partial(kind, **short),
    )
    for spelling in (*spellings, tonic.Compose([kind(**arguments)])):
        prepare = PLAIN.with_transforms([spelling])
        assert np.array_equal(prepare(clip(), 4), expected)
        assert np.array_equal(Preprocessing.from_dict(prepare.as_dict())(clip(), 4), expected)


@pytest.mark.parametrize(
    "transform",
    [
        tonic.Downsample(time_factor=1e-3),
        tonic.TimeSkew(5000.0),
        tonic.TimeSkew(1.0, -300_000),
        tonic.CropTime(100_000, 300_000),
    ],
)
def test_events_that_move_in_time_fill_the_bins(transform):
    events = transform(clip().events)
    start, end = int(events["t"].min()), int(events["t"].max()) + 1
    frames = PLAIN.with_transforms([transform])(clip(), 4)
    assert np.array_equal(frames, counts(events, start=start, span=end - start))


@pytest.mark.parametrize("signed", [False, True])
def test_types_and_order_do_not_matter(signed):
    assert np.array_equal(PLAIN.with_transforms([Retype(signed)])(clip(), 4), counts(clip().events))


def test_jitter_off_the_sensor_is_dropped_and_no_events_are_no_error():
    jitter = spec(tonic.SpatialJitter, var_x=2000, var_y=2000)
    assert 500 < PLAIN.with_transforms([jitter])(clip(), 4).sum() < 1400
    emptied = [tonic.DropEvent(1.0), tonic.TimeAlignment, tonic.ToFrame]
    assert np.array_equal(PLAIN.with_transforms(emptied)(clip(), 4), np.zeros((4, 2, 16, 16)))


def test_a_transform_keeps_nothing_from_one_clip_to_the_next():
    prepare = PLAIN.with_transforms([tonic.CropTime()])
    prepare(Recording.of(trees.blob(0, 0, span_us=1000), (128, 128)), 4)
    assert prepare(clip(), 4).sum() == 1500


@pytest.mark.parametrize("kind", [tonic.ToFrame, tonic.ToVoxelGrid])
def test_tonics_frames(kind):
    prepare = PLAIN.with_transforms([tonic.Downsample(spatial_factor=1 / 8), kind])
    small = tonic.Downsample(spatial_factor=1 / 8)(clip().events)
    small = small.astype([("x", int), ("y", int), ("t", int), ("p", int)])
    expected = kind(sensor_size=(16, 16, 2), n_time_bins=4)(small)
    assert np.allclose(prepare(clip(), 4), expected, atol=1e-4)
    assert prepare.frame_shape == expected.shape[1:]


@pytest.mark.parametrize(
    ("listed", "words"),
    [
        ([Put("x", 128)], "Put: some events are off the 128x128 sensor"),
        ([Put("y", -0.5)], "Put: some events are off"),
        ([Put("x", 65536)], "Put: some events are off"),
        ([Put("t", np.nan)], "Put: some events' times"),
        ([Put("t", 1e15)], "Put: it makes the clip last"),
        ([Put("p", 2)], "Put: some events' p"),
        ([tonic.ToImage], "ToImage: it gave no events"),
        ([tonic.ToFrame], "ToFrame gives frames of shape .4, 2, 128, 128"),
        ([spec(tonic.ToFrame, n_time_bins=3)], "ToFrame: its n_time_bins is 3"),
        ([tonic.RandomFlipLR((34, 34, 2))], "RandomFlipLR: its sensor_size"),
        ([spec(tonic.RandomCrop, target_size=[200, 200])], "RandomCrop: it failed with Assert"),
        ([spec(tonic.Denoise, filter_tim=1)], "Denoise.*filter_tim"),
        ([spec(ours.ToLIR, radius_step=-1)], "ToLIR: radii"),
        ([ours.ToCountFrames, ours.Mirror], "Mirror takes events"),
        ([ours.ToDirections, ours.ToCountFrames((128, 128), 4)], "its channels is 2"),
        (["tonic.transforms.Nothing"], "Nothing cannot be imported"),
        (["os.system"], "os.system is not a transform"),
    ],
)
def test_what_cannot_be_right_is_refused_by_name(listed, words):
    with pytest.raises(InputError, match=words) as error:
        PLAIN.with_transforms(listed)(clip(), 4)
    assert "\n" not in str(error.value)


def test_our_pipelines_spelt_out():
    switches = dict.fromkeys(GesturePreprocessing.SWITCHES, True)
    names = "SpatialDensityFilter TemporalDensityFilter ToDirections BodyAndScene EqualEvents"
    names += " ToCountFrames FrameDifference RootCounts"
    listed = PLAIN.with_transforms([f"datamodules.transforms.{name}" for name in names.split()])
    frames = GesturePreprocessing(frame_size=(16, 16), **switches)(clip(), 4)
    assert frames.any()
    assert np.array_equal(listed(clip(), 4), frames)
    assert listed.frame_shape == (8, 16, 16)
    assert listed.zooms

    polar = GaitPreprocessing(lir=False, frame_size=(12, 20)).with_transforms([ours.ToLIR])
    assert np.array_equal(polar(clip(), 4), GaitPreprocessing(frame_size=(12, 20))(clip(), 4))

    reordered = PLAIN.with_transforms([ours.RootCounts, ours.FrameDifference])
    by_hand = ours.FrameDifference()(ours.RootCounts()(counts(clip().events).astype("f4")))
    assert np.array_equal(reordered(clip(), 4), by_hand)


def test_listed_transforms_are_stages():
    given = [tonic.MergePolarities, ours.Mirror, ours.Mirror, ours.RootCounts]
    prepare = GesturePreprocessing(fit_to_body=True, keep_scene=True, spatial_radius=3)
    prepare = prepare.with_transforms(given)
    assert prepare.stages() == [
        *("merge_polarities", "mirror", "mirror_2", "spatial_filter", "temporal_filter"),
        *("fit_to_body", "keep_scene", "root_counts", "frame_difference"),
    ]
    left = prepare.without("mirror_2", "fit_to_body", "spatial_filter", "root_counts")
    assert left.stages() == ["merge_polarities", "mirror", "temporal_filter", "frame_difference"]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (GesturePreprocessing, {"keep_scene": True}),
        (GesturePreprocessing, {"spatial_radius": 3, "spatial_filter": False}),
        (GesturePreprocessing, {"temporal_events": 3, "temporal_filter": False}),
        (GaitPreprocessing, {"view_height": 50}),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused_but_migrates(kind, settings):
    with pytest.raises(InputError, match=f"{next(iter(settings))} does nothing"):
        kind(**settings)
    saved = kind().as_dict() | settings
    upgrade_preprocessing(saved)
    switches = {name: value for name, value in settings.items() if value is False}
    assert Preprocessing.from_dict(saved) == kind(zoom_to_person=False, **switches)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"augmentation": Augmentation(mirror=True)}, "mirror is for Cartesian"),
        ({"augmentation": Augmentation(jitter=True)}, "jitter is for Cartesian"),
        ({"transforms": [ours.ToBinaryFrames]}, "needs --data.preprocessing.lir false"),
        ({"train_transforms": [tonic.ToFrame]}, "belongs in --data.transforms"),
        ({"train_transforms": [Put("x", -1)]}, "Put: some events are off"),
        ({"transforms": [Forgetful(9)]}, "would rebuild one of the transforms differently"),
        ({"transforms": [lambda events: events]}, "only a class can be saved"),
    ],
)
def test_mistakes_show_before_training(options, words, walkers):
    with pytest.raises(InputError, match=words):
        FolderIdentity(root=str(walkers), batch_size=2, **options).setup("fit")


def module(root, **options):
    settings = {"time_bins": 2, "batch_size": 8, "preprocessing": PLAIN} | options
    return FolderClasses(root=str(root), **settings)


def epoch(loader, number):
    loader.sampler.set_epoch(number)
    by_clip = {}
    for batch in loader:
        by_clip = dict(zip(batch.indices.tolist(), batch.frames, strict=True)) | by_clip
    return torch.stack([by_clip[index] for index in sorted(by_clip)])


def global_draws():
    return np.random.random(), random.random(), torch.rand(()).item()


def seed_globals(seed):
    np.random.seed(seed), random.seed(seed), torch.manual_seed(seed)


@pytest.mark.parametrize("way", ["numpy", "python", "torch", "own"])
@pytest.mark.parametrize("option", ["transforms", "train_transforms"])
def test_random_transforms_depend_on_the_batch_alone(option, way, gestures):
    def sizes(seed, key, global_seed=0):
        data = FolderFewShot(
            root=str(gestures), n_way=3, test_way=3, n_shot=1, n_query=1, time_bins=2,
            preprocessing=PLAIN, **{option: [Drop(way)]},
        )  # fmt: skip
        seed_globals(global_seed)
        episode = data.training_batches(seed, 1)[BatchKey(*key)]
        after = global_draws()
        seed_globals(global_seed)
        assert after == global_draws()
        assert torch.equal(episode.fast.sum(1), episode.slow.sum(1))
        return tuple(episode.fast.sum((1, 2, 3, 4)).tolist())

    first = sizes(1, (2, 3))
    assert first == sizes(1, (2, 3), global_seed=9)
    assert len(set(first)) > 3
    assert len({first, sizes(0, (2, 3)), sizes(1, (0, 3)), sizes(1, (2, 0))}) == 4


@pytest.mark.parametrize(
    ("options", "varies"),
    [
        ({"transforms": [tonic.MergePolarities, Retype()]}, False),
        ({"transforms": [spec(tonic.RandomFlipLR, p=0.3)]}, True),
        ({"transforms": [spec(ours.BackgroundNoise, rate_hz=0.01)]}, True),
        ({"transforms": [Drop("unseeded")]}, True),
        ({"train_transforms": [tonic.DropEvent(0.5)]}, True),
    ],
)
def test_only_frames_that_recur_are_kept(options, varies, walkers, monkeypatch):
    loader = module(walkers, **options).train_dataloader()
    first, reads, read = epoch(loader, 0), [], Store.__getitem__
    monkeypatch.setattr(Store, "__getitem__", lambda *call: reads.append(call) or read(*call))
    assert torch.equal(first, epoch(loader, 1)) != varies
    assert bool(reads) == varies


def test_workers_change_nothing(walkers):
    alone, helped = (
        module(walkers, num_workers=count, train_transforms=[tonic.DropEvent(0.5)])
        for count in (0, 1)
    )
    assert torch.equal(epoch(alone.train_dataloader(), 3), epoch(helped.train_dataloader(), 3))


def test_tests_are_seeded_by_the_clip_and_leave_training_transforms_out(walkers):
    data = module(walkers, transforms=[Drop("numpy")], train_transforms=[tonic.DropEvent(1.0)])
    frames, clips = epoch(data.test_dataloader(), 0), data.clips("test")
    assert len(frames.sum((1, 2, 3, 4)).unique()) > 10
    saved = Preprocessing.from_dict(clips.preprocessing.as_dict())
    for row, expected in zip(clips.rows, frames, strict=True):
        assert np.array_equal(saved(clips.store[row], 2), expected)


def test_from_the_command_line(gestures, tmp_path, capsys):
    options = [
        "--data.transforms+=tonic.transforms.CenterCrop",
        "--data.transforms.size=100",
        "--data.train_transforms=[{class_path: tonic.transforms.DropEvent, p: [0, 0.2]}]",
        "--ablation={enabled: true, time_fractions: [], noise_hz: []}",
    ]
    run = fit(FEW_SHOT, gestures, tmp_path / "run", *options, "--trainer.max_epochs=1")
    crop = [{"class_path": "tonic.transforms.CenterCrop", "init_args": {"size": 100}}]
    assert run.config()["data"]["init_args"]["transforms"] == crop
    assert torch.load(run.best)["kinespike"]["preprocessing"]["transforms"] == crop
    assert "ablation/no_center_crop/acc_1shot" in run.metrics()
    typo = f"--data.root={gestures}", options[0], "--data.transforms.sise=100"
    assert "sise" in refusal(capsys, "fit", *FEW_SHOT, *typo)


def test_random_transforms_resume_exactly_and_reach_the_recogniser(gestures, tmp_path):
    options = [
        "--data.train_transforms+=tonic.transforms.EventDrop",
        "--data.transforms+=tonic.transforms.DropEvent",
        "--data.transforms.p=0.3",
        "--lr_scheduler=null",
    ]
    whole = fit(FEW_SHOT, gestures, tmp_path / "whole", *options, "--report=true")
    half = fit(FEW_SHOT, gestures, tmp_path / "half", *options, "--trainer.max_epochs=1")
    resumed = train("fit", [f"--ckpt_path={half.last}", "--trainer.max_epochs=2", *QUIET])
    weights = (torch.load(run.last)["state_dict"] for run in (whole, resumed))
    torch.testing.assert_close(*weights, rtol=0, atol=0)

    recognizer = Recognizer.from_checkpoint(whole.best)
    recognizer.enroll("bar", [clip()])
    recognizer.save("bar.ksr")
    loaded = Recognizer.load("bar.ksr")
    assert loaded.recognize(clip()).score == pytest.approx(1, abs=1e-3)
    kept = loaded.preprocessing.without("spatial_filter", "temporal_filter").clean(clip())
    assert len(kept.events) == 0.7 * 1500
