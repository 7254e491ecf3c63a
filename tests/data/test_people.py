"""No person crosses a split that forbids it, in any cast and after any training."""

import shutil
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datamodules.batches import NONE
from datamodules.casia_b import CasiaBUnseen
from datamodules.catalogue import Entry, labels_of
from datamodules.classification import ClassificationDataModule, IdentityDataModule
from datamodules.errors import InputError
from datamodules.events.raw import ReadOptions
from datamodules.events.sources import FileSource
from datamodules.few_shot import FewShotDataModule
from datamodules.folder import FolderClasses, FolderFewShot, FolderIdentity
from datamodules.gesture import GestureClassification
from datamodules.preprocessing import GesturePreprocessing
from tests import trees
from tests.running import QUIET, fit, refusal

PATTERN = r"(s\d+)_"


@dataclass(kw_only=True, eq=False)
class Listed:
    """A catalogue with no files, whose clips are known by their names."""

    given: list

    def catalogue(self):
        return self.given

    def origin(self):
        return ""

    @cached_property
    def _usable_entries(self):
        return self.given

    def digests(self, entry):
        return (entry.source.name,)


@dataclass(kw_only=True, eq=False)
class Classes(Listed, ClassificationDataModule):
    preprocessing: GesturePreprocessing = GesturePreprocessing()  # noqa: RUF009


@dataclass(kw_only=True, eq=False)
class FewShot(Listed, FewShotDataModule):
    test_way: int = 2


@dataclass(kw_only=True, eq=False)
class Identity(Listed, IdentityDataModule):
    pass


def entry(name, label, split=None, person=None):
    return Entry(FileSource(Path(name), ReadOptions()), label, split, person)


@st.composite
def casts(draw, splits=(None,)):
    """Four classes by 4 to 9 people, unevenly, in splits that pay no heed to people."""
    rng, people = draw(st.randoms(use_true_random=False)), draw(st.integers(4, 9))
    return [
        entry(f"c{kind}/p{person}_{take}", f"c{kind}", rng.choice(splits), f"p{person}")
        for kind in range(4)
        for person in range(people)
        for take in range(1 + (kind * person + people) % 3)
    ]


any_cast = casts() | casts(("train", "val", "test"))
seeds = st.integers(0, 1000)


def who(entries):
    return {each.person for each in entries}


def names(entries):
    return [each.source.name for each in entries]


@given(any_cast, st.sampled_from([2, 3, 4, "each"]), st.sampled_from([Classes, FewShot]), seeds)
def test_each_person_tests_in_one_fold_and_never_trains_in_it(cast, folds, kind, seed):
    options = {"given": cast, "folds": folds, "split_seed": seed}
    if kind is FewShot:
        options["novel_classes"] = ["c1", "c2"]
    tested, sizes = [], []
    for fold in range(kind(**options).fold_count()):
        train, val, test = kind(**options, fold=fold).splits.values()
        assert not set(names(test)) & set(names(train + val))
        test = [each for each in test if not each.gallery]  # others' examples for a lone person
        assert not who(test) & who(train + val)
        assert who(train + val + test) == who(cast)
        if kind is FewShot:
            assert (labels_of(train + val), labels_of(test)) == (["c0", "c3"], ["c1", "c2"])
        if cast[0].split is None and len(who(train + val)) > 1:
            assert not who(train) & who(val)
        tested += names(test)
        sizes.append(len(who(test)))
    testable = [each for each in cast if kind is Classes or each.label in ("c1", "c2")]
    assert sorted(tested) == sorted(names(testable))
    assert len(sizes) == (len(who(cast)) if folds == "each" else folds)
    assert max(sizes) - min(sizes) <= 1


@given(casts() | casts(("train", "val")), seeds)
def test_supervised_data_holds_out_whole_people_by_default(cast, seed):
    train, val, test = Classes(given=cast, split_seed=seed).splits.values()
    assert test
    assert not who(test) & who(train + val)
    assert len(train + val + test) == len(cast)


@given(casts(), seeds)
def test_all_folds_have_the_same_novel_classes(cast, seed):
    gap = [each for each in cast if (each.label, each.person) != ("c1", "p0")]
    novel = set(labels_of(FewShot(given=gap, split_seed=seed).splits["test"]))
    for fold in range(4):
        train = FewShot(given=gap, split_seed=seed, folds="each", fold=fold).splits["train"]
        assert set(labels_of(train)) == {"c0", "c1", "c2", "c3"} - novel


@given(st.integers(2, 4), st.lists(st.integers(4, 9), min_size=2, max_size=4), seeds)
def test_with_people_unknown_the_folds_share_each_class(folds, counts, seed):
    cast = [entry(f"{c}/{n}", str(c)) for c, count in enumerate(counts) for n in range(count)]
    tested = []
    for fold in range(folds):
        train, val, test = Classes(
            given=cast, folds=folds, fold=fold, split_seed=seed
        ).splits.values()
        assert sorted(names(train + val + test)) == sorted(names(cast))
        shares = Counter(each.label for each in test)
        assert all(abs(shares[str(c)] - count / folds) < 1 for c, count in enumerate(counts))
        tested += names(test)
    assert sorted(tested) == sorted(names(cast))


@given(st.integers(6, 11), st.integers(2, 3), seeds)
def test_identity_folds_enrol_and_probe_people_who_never_trained(people, folds, seed):
    cast = [entry(f"{person}/{n}", str(person)) for person in range(people) for n in range(5)]
    enrolled = []
    for fold in range(folds):
        data = Identity(given=cast, folds=folds, fold=fold, split_seed=seed)
        data.check("fit")
        train, val, test = data.splits.values()
        new = labels_of(each for each in test if each.gallery)
        assert not set(new) & set(labels_of(train + val))
        assert set(new) <= set(labels_of(each for each in test if not each.gallery))
        enrolled += new
    assert sorted(enrolled) == sorted(labels_of(cast))


choices = st.sampled_from(
    [
        {},
        {"folds": 2},
        {"folds": 2, "fold": 1},
        {"folds": "each", "fold": 3},
        {"split_seed": 1},
        {"held_out_people": ["p0", "p1"]},
    ]
)


@given(casts(), st.sampled_from([Classes, FewShot]), choices, choices, st.booleans(), st.data())
def test_people_who_trained_are_never_new_later(cast, kind, first, second, knew_people, data):
    """The later data may lack the clips that trained, and have new ones by anyone."""
    if not knew_people and first.keys() - {"split_seed"}:
        first = {}
    earlier = cast if knew_people else [entry(each.source.name, each.label) for each in cast]
    trained = kind(given=earlier, **first)
    met = set(names(trained.splits["train"] + trained.splits["val"]))
    seen = who(each for each in cast if each.source.name in met)

    kept = cast
    if knew_people and data.draw(st.booleans()):
        kept = [each for each in cast if each.source.name not in met]
    added = [entry(f"new {c} {p}", f"c{c}", None, f"p{p}") for c in range(4) for p in range(12)]
    later = kind(given=kept + added, **second)
    later.respect(trained.record.including(trained.splits, trained.digests))
    try:
        train, val, test = later.splits.values()
    except InputError as error:
        assert "train" in str(error)  # noqa: PT017
        return
    if kind is Classes or second.keys() - {"split_seed"}:
        assert not who(test) & (seen | who(train + val))
    assert set(later.describe()["test people who also trained"]) >= who(test) & seen


@pytest.fixture(scope="module")
def actions(tmp_path_factory):
    root = tmp_path_factory.mktemp("s99_actions")
    for kind in range(4):
        for person in range(1, 6):
            for take in range(2):
                name = f"c{kind}/s{person:02}_take{take}.npz"
                trees.write_npz(root / name, trees.blob(kind, 10 * person + take, 500))
    return root


def test_batches_and_the_description_say_who_is_who(actions):
    data = FolderClasses(root=str(actions), person_pattern=PATTERN, held_out_people=["S02", "s04"])
    batch, people = next(iter(data.test_dataloader())), data.groups["person"]
    assert people == ["s01", "s02", "s03", "s04", "s05"]
    assert batch.groups["person"].tolist() == [1, 1, 3, 3] * 4
    facts = data.describe()
    assert facts["test people"] == ["s02", "s04"]
    assert sorted(facts["train people"] + facts["val people"]) == ["s01", "s03", "s05"]
    assert facts["test people who also trained"] == []
    unsplit = FolderFewShot(root=str(actions), person_pattern=PATTERN, test_way=2).describe()
    assert unsplit["test people who also trained"] == people
    assert (
        NONE not in next(iter(FolderIdentity(root=str(actions)).test_dataloader())).groups["person"]
    )


def test_new_clips_follow_their_person(actions, tmp_path):
    root = shutil.copytree(actions, tmp_path / "more")
    trained = FolderClasses(root=str(root), person_pattern=PATTERN)
    state, tested = trained.state_dict(), who(trained.splits["test"])
    for person in range(1, 12):
        trees.write_npz(root / f"c0/s{person:02}_new.npz", trees.blob(0, 500 + person, 500))
    later = FolderClasses(root=str(root), person_pattern=PATTERN)
    later.load_state_dict(state)
    assert who(later.splits["test"]) == tested
    assert len(later.splits["test"]) == 9


@pytest.mark.parametrize(
    ("kind", "options", "words"),
    [
        (FolderClasses, {"person_pattern": r"s\d+"}, "one group.*has 0"),
        (FolderClasses, {"person_pattern": r"(s)(\d+)"}, "one group.*has 2"),
        (FolderClasses, {"person_pattern": r"(s\d+"}, "no regular expression"),
        (FolderClasses, {"person_pattern": r"(s0[1-4])"}, "no person in c0/s05_take0.npz"),
        (FolderClasses, {"person_pattern": r"(s99)?"}, "no person in c0/s01"),
        (FolderClasses, {"person_pattern": r"(01(?=_take0)|1|0[2-5])"}, "finds both"),
        (FolderClasses, {"held_out_people": ["s01"]}, "needs to know who"),
        (FolderClasses, {"folds": "each"}, "needs to know who"),
        (FolderClasses, {"folds": 11}, "needs 11 clips of each class"),
        (FolderClasses, {"folds": 1}, "at least 2"),
        (FolderClasses, {"folds": 3, "fold": 3}, "from 0 to 2"),
        (FolderClasses, {"fold": 1}, "needs --data.folds"),
        (FolderClasses, {"folds": 2, "test_fraction": 0.5}, "test_fraction does nothing"),
        (FolderClasses, {"person_pattern": PATTERN, "folds": 6}, "at least 6 people"),
        (FolderClasses, {"person_pattern": PATTERN, "folds": "each", "fold": 5}, "from 0 to 4"),
        (FolderClasses, {"person_pattern": PATTERN, "held_out_people": ["s9"]}, "no person 's9'"),
        (FolderIdentity, {"person_pattern": PATTERN}, "each class is a person"),
        (FolderIdentity, {"folds": "each"}, "can be 2 at most"),
        (FolderIdentity, {"folds": 2, "novel_classes": ["c0", "c1"]}, "give one of them"),
    ],
)
def test_refusals(kind, options, words, actions):
    with pytest.raises(InputError, match=words):
        kind(root=str(actions), **options).setup("fit")


@pytest.mark.parametrize("tree", [trees.gesture_original, trees.gesture_tonic])
def test_dvs_gesture_leaves_out_each_user(tree, tmp_path):
    data = GestureClassification(root=str(tree(tmp_path)), download=False, folds="each", fold=1)
    assert data.fold_count() == 7
    assert who(data.splits["test"]) == {"user02"}
    assert "user29" in who(data.splits["train"] + data.splits["val"])


def test_casia_bs_usual_protocol(tmp_path):
    for subject in (1, 74, 75, 124):
        for number, walk in enumerate(trees.CASIA_WALKS):
            for view in (0, 90):
                events = trees.blob(subject, 10 * view + number, 300)
                name = f"casia/{subject:03}-{walk}-{view:03}.npz"
                trees.write_npz(tmp_path / name, events, width=320, height=240)
    train, val, test = CasiaBUnseen(root=str(tmp_path / "casia")).splits.values()
    assert (labels_of(train + val), len(train + val)) == (["001", "074"], 40)
    assert (labels_of(test), len(test)) == (["075", "124"], 40)
    gallery = {each.source.path.name[4:9] for each in test if each.gallery}
    probes = {each.source.path.name[4:9] for each in test if not each.gallery}
    assert (gallery, probes) == (set(trees.CASIA_WALKS[:4]), set(trees.CASIA_WALKS[4:]))

    small = (
        "--data.time_bins=2",
        "--data.preprocessing.frame_size=[16,16]",
        "--trainer.max_epochs=1",
    )
    run = fit(["--config=casia_b_unseen", *QUIET], tmp_path / "casia", tmp_path / "run", *small)
    assert {f"test/rank1_cross_view_{name}" for name in ("nm", "bg", "cl")} <= run.metrics().keys()


def test_from_the_command_line(actions, tmp_path, capsys):
    options = [r"--data.person_pattern=[s](\d{2})_", "--data.held_out_people=[02,4]"]
    small = "--data.preprocessing.frame_size=[32,32]", "--trainer.max_epochs=1"
    run = fit(["--config=folder_classes", *QUIET], actions, tmp_path / "run", *options, *small)
    assert run.data()["test people"] == ["02", "04"]
    again = "test", f"--ckpt_path={run.best}", "--data.held_out_people=null", "--data.folds=each"
    assert "trained on 01, who cannot test" in refusal(capsys, *again)
