import shutil
from itertools import product

import numpy as np
import pytest
import torch

from datamodules.catalogue import labels_of
from datamodules.clip_set import ClipSet
from datamodules.errors import InputError
from datamodules.events.recording import make_events
from datamodules.folder import FolderFewShot, FolderIdentity
from datamodules.preprocessing import GaitPreprocessing, GesturePreprocessing
from datamodules.sampling import BatchKey, BatchKeys
from tests import trees


def few_shot(root, **options):
    return FolderFewShot(
        **{"root": str(root), "n_way": 3, "test_way": 3, "n_shot": 2, "n_query": 3, **options}
    )


def test_an_episode_has_distinct_classes_and_clips(gestures):
    data = few_shot(gestures, time_bins=5)
    episodes = data.training_batches(seed=0, ranks=1)
    for number in range(30):
        indices = [view.clip for view in episodes.draw(BatchKey(0, number))]
        labels = np.array(episodes.clips.labels)[indices].reshape(3, 5)
        assert len(set(indices)) == 15
        assert (labels == labels[:, :1]).all()
        assert len(set(labels[:, 0])) == 3
    episode = episodes[BatchKey(0, 0)]
    assert (episode.fast.shape, episode.slow.shape) == ((15, 5, 2, 128, 128), (15, 3, 2, 128, 128))


def test_both_streams_see_the_same_random_window(gestures):
    episodes = few_shot(
        gestures,
        time_bins=4,
        preprocessing=GesturePreprocessing(window_ms=200, frame_difference=False),
    ).training_batches(0, 1)
    episode = episodes[BatchKey(1, 2)]
    assert episode.fast.any()
    assert torch.equal(episode.fast.unflatten(1, (2, 2)).sum(2), episode.slow)
    assert len({view.position for view in episodes.draw(BatchKey(1, 2))}) == 15


def test_the_slow_stream_is_binned_only_for_a_model_that_reads_it(gestures):
    data, episodes = few_shot(gestures), []
    for wanted in (False, True):
        data.with_slow_stream = wanted
        episodes.append(data.training_batches(0, 1)[BatchKey(0, 0)])
    assert [episode.slow is None for episode in episodes] == [True, False]
    assert torch.equal(episodes[0].fast, episodes[1].fast)


def test_episodes_depend_on_seed_epoch_and_number_alone(gestures):
    def drawn(seed, epoch, number):
        np.random.seed(number + 99)
        return tuple(few_shot(gestures).training_batches(seed, 1).draw(BatchKey(epoch, number)))

    assert drawn(1, 2, 3) == drawn(1, 2, 3)
    assert len({drawn(1, 2, 3), drawn(0, 2, 3), drawn(1, 0, 3), drawn(1, 2, 0)}) == 4


def test_ranks_take_different_batches_and_equally_many():
    samplers = [BatchKeys(7, rank, 3) for rank in range(3)]
    for sampler in samplers:
        sampler.set_epoch(4)
    assert [len(list(sampler)) for sampler in samplers] == [3, 3, 3]
    assert sorted(key for sampler in samplers for key in sampler) == [
        (4, number) for number in range(9)
    ]


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_an_epoch_shows_every_clip(ranks, walkers):
    batches = FolderIdentity(root=str(walkers), batch_size=4, time_bins=1).training_batches(
        0, ranks
    )
    epochs = [
        [batches[BatchKey(epoch, number)].indices.tolist() for number in range(len(batches))]
        for epoch in range(2)
    ]
    seen = [index for batch in epochs[0] for index in batch]
    assert set(seen) == set(range(25))
    assert all(len(set(batch)) == 4 for batch in epochs[0])
    assert epochs[0] != epochs[1]


def test_crops_are_for_training_alone(walkers):
    whole, cropped = (
        FolderIdentity(
            root=str(walkers),
            time_bins=1,
            shortest_crop=share,
            preprocessing=GesturePreprocessing(spatial_filter=False, temporal_filter=False),
        )
        for share in (1, 0.5)
    )
    counts = [
        data.training_batches(0, 1)[BatchKey(0, 0)].frames.sum((1, 2, 3, 4))
        for data in (whole, cropped)
    ]
    assert counts[0].unique().tolist() == [1500]
    assert 650 < counts[1].min() < 950 < 1300 < counts[1].max() <= 1500
    assert torch.equal(*(next(iter(data.test_dataloader())).frames for data in (whole, cropped)))


def test_novel_classes_and_held_out_clips_stay_apart(gestures):
    train, val, test = few_shot(gestures, novel_classes=["c0", "C2", "c4"]).splits.values()
    assert labels_of(train) == labels_of(val) == ["c1", "c3", "c5"]
    assert labels_of(test) == ["c0", "c2", "c4"]
    assert len({entry.source for entry in train + val + test}) == len(train + val + test) == 54


def test_classes_found_only_under_test_are_the_novel_ones(gestures, tmp_path):
    for kind in range(6):
        shutil.copytree(
            gestures / f"c{kind}", tmp_path / ("Train" if kind < 3 else "TEST") / f"c{kind}"
        )
    assert labels_of(few_shot(tmp_path).splits["test"]) == ["c3", "c4", "c5"]


def test_a_copied_clip_does_not_leak(walkers, tmp_path):
    root = shutil.copytree(walkers, tmp_path / "copy")
    shutil.copy(root / "test/c0/1.npz", root / "train/c0/leak.npz")
    data = FolderIdentity(root=str(root))
    assert not any("leak" in entry.source.name for split in data.splits.values() for entry in split)
    assert "leak.npz: a copy of" in data.skipped[0]
    shutil.copy(root / "test/c0/1.npz", root / "train/c1/mislabelled.npz")
    with pytest.raises(InputError, match="different classes"):
        FolderIdentity(root=str(root)).setup("fit")


def test_a_folder_without_splits_is_split_by_class(tmp_path):
    trees.litter(trees.class_folders(tmp_path, classes=2, clips=10))
    assert [len(split) for split in FolderIdentity(root=str(tmp_path)).splits.values()] == [
        14,
        2,
        4,
    ]


def test_every_t_shares_one_store_and_gets_its_own_frames(walkers):
    modules = [FolderIdentity(root=str(walkers), time_bins=bins) for bins in (3, 7)]
    assert [next(iter(module.test_dataloader())).frames.size(1) for module in modules] == [3, 7]
    assert modules[0].store.clips == modules[1].store.clips


def test_a_mirrored_class_is_mirrored_throughout_an_episode(gestures):
    data = few_shot(gestures, n_way=6, mirror_classes=True, time_bins=2)
    data.setup("fit")
    episodes = data.training_batches(0, 1)
    views, episode = episodes.draw(BatchKey(0, 0)), episodes[BatchKey(0, 0)]
    classes = [(episodes.clips.labels[view.clip], view.mirrored) for view in views]
    assert len(set(classes)) == 6
    assert classes == [each for each in classes[::5] for _ in range(5)]
    for view, frames in zip(views, episode.fast, strict=True):
        plain = episodes.clips.batch(np.array([view.clip])).frames[0]
        assert torch.equal(frames, plain.flip(-1) if view.mirrored else plain)
    with pytest.raises(InputError, match="needs 4"):
        few_shot(gestures, n_way=7, mirror_classes=True).setup("fit")


@pytest.mark.parametrize(
    ("options", "is_kept"),
    [
        ({}, True),
        ({"keep_gib": 25 * 3 * 64 * 64 / 8 / 2**30}, True),
        ({"keep_gib": 24 * 3 * 64 * 64 / 8 / 2**30}, False),
        ({"shortest_crop": 0.5}, False),
        ({"preprocessing": GaitPreprocessing(window_ms=200)}, False),
    ],
)
def test_frames_that_recur_are_made_once_and_change_nothing(options, is_kept, walkers, monkeypatch):
    def two_epochs(**changes):
        settings = {"root": str(walkers), "time_bins": 3, "batch_size": 5} | options | changes
        loader = FolderIdentity(**settings).train_dataloader()
        frames = [batch.frames for batch in loader]
        loader.sampler.set_epoch(1)
        reads.clear()
        return torch.cat(frames + [batch.frames for batch in loader])

    reads, read = [], ClipSet.recording
    monkeypatch.setattr(ClipSet, "recording", lambda *call: reads.append(call) or read(*call))
    assert torch.equal(two_epochs(keep_gib=0), two_epochs())
    assert len(reads) == (0 if is_kept else 25)


def test_the_view_fits_the_training_walkers_and_stays_with_a_checkpoint(tmp_path):
    def walkers_of(rows, name):
        step, row = np.indices((60, rows)).reshape(2, -1)
        for person, take, split in product("ab", range(3), ("train", "test")):
            down = row if split == "train" else row // 2
            events = make_events(1000 * step, 10 + take + 3 * (person == "a") + step, down, 1)
            trees.write_npz(
                tmp_path / name / split / person / f"{take}.npz", events, width=128, height=128
            )
        preprocessing = GaitPreprocessing(lir=False, follow_walker=True)
        return FolderIdentity(root=str(tmp_path / name), preprocessing=preprocessing)

    # 3% to 97% of 100 rows are 95 of them, and the headroom is 1.3.
    near, far = walkers_of(100, "near"), walkers_of(50, "far")
    assert near.fitted_preprocessing().view_height == pytest.approx(1.3 * 95, abs=1.5)
    far.load_state_dict(near.state_dict())
    assert far.fitted_preprocessing() == near.fitted_preprocessing()
