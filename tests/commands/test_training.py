import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from kinespike.checkpoints import read_checkpoint
from kinespike.training import train
from lightning_modules.classification import Classification
from lightning_modules.few_shot import FewShot
from tests import trees
from tests.running import FEW_SHOT, IDENTITY, PROGRAM, QUIET, call, finish, fit, refusal, start


def test_a_run_writes_one_folder(few_shot_run):
    written = {
        path.relative_to(few_shot_run.folder).as_posix() for path in few_shot_run.folder.rglob("*")
    }
    assert {
        "config.yaml",
        "metrics.json",
        "report.html",
        "checkpoints/best.ckpt",
        "checkpoints/last.ckpt",
    } <= written
    metrics = few_shot_run.metrics()
    assert {
        "test/acc_1shot_ci95",
        "test/acc_5shot_ci95",
        "energy/synops",
        "energy/synaptic_mj",
        "energy/total_mj",
    } <= metrics.keys()
    assert metrics["test/acc_5shot"] > 0.9


def test_the_checkpoint_that_validation_chose_is_tested(identity_run):
    with (identity_run.folder / "history.csv").open() as file:
        accuracies = [float(row["val/acc"]) for row in csv.DictReader(file)]
    latest_best = max(range(12), key=lambda epoch: (accuracies[epoch], epoch))
    assert read_checkpoint(identity_run.best)["epoch"] == latest_best
    assert (
        identity_run.metrics()["val/acc"]
        == train("validate", [f"--ckpt_path={identity_run.best}", *QUIET]).metrics()["val/acc"]
        == max(accuracies)
    )
    assert identity_run.metrics()["test/acc"] > 0.7


def test_each_test_clip_is_embedded_once(few_shot_run, monkeypatch):
    sizes, embed = [], FewShot.embed
    monkeypatch.setattr(
        FewShot,
        "embed",
        lambda self, frames: sizes.append(len(frames)) or embed(self, frames),
    )
    train("test", [f"--ckpt_path={few_shot_run.best}", "--data.test_episodes=1000", *QUIET])
    assert sum(sizes) == 3 * 9


def test_runs_never_collide(gestures, tmp_path):
    first = fit(FEW_SHOT, gestures, tmp_path / "run")
    before = {path: path.read_bytes() for path in first.folder.rglob("*") if path.is_file()}
    second = train("fit", [f"--config={first.config_path}"])
    assert second.folder == tmp_path / "run-2"
    assert second.metrics() == first.metrics()
    assert fit(FEW_SHOT, gestures, tmp_path / "run", "--ckpt_path=last") == second
    assert all(path.read_bytes() == content for path, content in before.items())
    assert (
        fit(FEW_SHOT, gestures, tmp_path / "run", "--seed_everything=1").metrics()
        != first.metrics()
    )


def test_the_option_is_the_only_t_and_references_follow_it(gestures, tmp_path):
    Path("mine.yaml").write_text(
        "data:\n  init_args:\n    time_bins: 9\ntrainer:\n  max_epochs: "
        "${data.init_args.time_bins}\n"
    )
    run = fit([*FEW_SHOT, "--config=mine.yaml"], gestures, tmp_path / "run", "--data.time_bins=3")
    assert run.metrics()["energy/neuron_updates"] == 3 * (16 * 16 * 8 + 8 * 8 * 16)
    assert read_checkpoint(run.last)["epoch"] == 2


def test_an_option_beats_the_checkpoint_or_is_refused_by_name(few_shot_run, capsys):
    checkpoint, trained = f"--ckpt_path={few_shot_run.best}", few_shot_run.metrics()
    assert (
        train("test", [checkpoint, "--model.neuron=if", *QUIET]).metrics()["spikes/test/conv1"]
        > trained["spikes/test/conv1"]
    )
    reference = train("test", [checkpoint, "--model.backend=snntorch", *QUIET]).metrics()
    assert reference["energy/synops"] == pytest.approx(trained["energy/synops"], rel=1e-3)
    assert "--model.learning_rate" in refusal(capsys, "fit", checkpoint, "--model.learning_rate=1")
    assert "--model.neuron=plif" in refusal(capsys, "test", checkpoint, "--model.neuron=plif")
    assert "was trained on c0" in refusal(
        capsys, "test", checkpoint, "--data.novel_classes=[c0,c1,c3]"
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--model.neuron=lfi"], ["--model.neuron", "lfi", "plif"]),
        (["--data.time_bin", "8"], ["--data.time_bin", "time_bins"]),
        (["--data.time_bins=many"], ["--data.time_bins", "many"]),
        (["--data.time_bins=0"], ["--data.time_bins", "above 0"]),
        (["--model.beta=-1"], ["--model.beta"]),
        (["--trainer.max_epoch=1"], ["max_epoch"]),
        (["--trainer.accelerator=abacus"], ["abacus"]),
        (["--nonsense"], ["--nonsense"]),
        (["--data.preprocessing.frame_size=[2,2]"], ["frame_size", "at least 2"]),
        (["--data.root=nowhere"], ["nowhere is not a folder"]),
        (["--config=gestures"], ["gestures", "folder_identity"]),
        (["--data.novel_classes=[c0,c1,c9]"], ["no class 'c9'"]),
        (["--data.n_way=4"], ["3 of the 6 classes", "--data.n_way needs 4"]),
        (
            ["--data.n_shot=7", "--data.novel_classes=c3,c4,c5"],
            ["'c0' has 9 clips, 7 after", "needs 8"],
        ),
        (["--data.test_shots=[9]"], ["9 test clips", "needs 10"]),
        (["--trainer.precision=64-true"], ["--trainer.precision", "bf16-mixed"]),
        (["--config=tuned_identity"], ["tuned_identity", "FolderFewShot has no option --data."]),
        (
            ["--config=tuned_few_shot", "--model.alpha=3"],
            ["--model.alpha", "no loss named ld"],
        ),
        (["--model=lightning_modules.nothing.Here"], ["--model", "lightning_modules.nothing"]),
        (["--data=torch.nn.Linear"], ["--data", "Linear", "not a"]),
        (["--ckpt_path=missing.ckpt"], ["no checkpoint at missing.ckpt"]),
    ],
)
def test_a_mistake_gives_one_line_before_any_run(options, words, gestures, capsys):
    line = refusal(capsys, "fit", *FEW_SHOT, f"--data.root={gestures}", *options)
    assert all(word in line for word in words), line
    assert not list(Path().glob("runs/*"))


def test_values_as_the_wandb_agent_writes_them(gestures):
    values = [
        "--data.time_bins=3.0",
        "--data.preprocessing={'window_ms': None, 'spatial_events': 2.0}",
    ]
    run = fit(
        FEW_SHOT,
        gestures,
        "run",
        "--data.preprocessing.window_ms=9",
        *values,
        "--model.surrogate=None",
    )
    data = run.config()["data"]["init_args"]
    assert (data["time_bins"], data["preprocessing"]["window_ms"]) == (3, None)


def test_a_dangling_link_is_named(gestures, capsys):
    shutil.copytree(gestures, "data")
    Path("data/c0/link.npz").symlink_to("nowhere.npz")
    line = refusal(capsys, "fit", *FEW_SHOT, "--data.root=data")
    assert line == "error: data/c0/link.npz: it is a link to nowhere.npz, which is not there"


@pytest.mark.parametrize(
    "name", ["1e3", "010", "no", "walks\N{PEDESTRIAN}", "caf\udce9", "a: b #c"]
)
def test_any_name_does_for_a_root_a_class_and_a_run(name, walkers):
    shutil.copytree(walkers / "train", name)
    Path(name, "c0").rename(Path(name, name))
    run = fit(
        IDENTITY, name, f"run/{name}", "--trainer.max_epochs=1", f"--report={not name.isascii()}"
    )
    assert train("test", [f"--ckpt_path={run.best}", *QUIET]).data() == run.data()
    assert train("fit", [f"--config={run.config_path}", "--ckpt_path=last"]) == run
    train("predict", [f"--ckpt_path={run.best}", *QUIET])


def test_a_damaged_checkpoint_is_refused(few_shot_run, capsys):
    content = bytearray(few_shot_run.best.read_bytes())
    weights = read_checkpoint(few_shot_run.best)["state_dict"][
        "encoder.network.blocks.1.conv.weight"
    ]
    at = content.index(weights.numpy().tobytes())
    content[at : at + 4096] = bytes(4096)
    Path("damaged.ckpt").write_bytes(content)
    assert "damaged" in refusal(capsys, "test", "--ckpt_path=damaged.ckpt")


def test_missing_settings_are_named(capsys):
    assert "--data.root" in refusal(capsys, "fit", "--config", "folder_few_shot")
    assert "--config" in refusal(capsys, "fit")
    assert "--config" in refusal(capsys, "fit", "--config", "small_few_shot")
    assert "--ckpt_path" in refusal(capsys, "test")
    assert "no command" in refusal(capsys, "train")


def test_classes_that_yaml_would_take_for_numbers(gestures, tmp_path):
    for kind, name in enumerate(["007", "8", "010", "no", "1.50", "x"]):
        shutil.copytree(gestures / f"c{kind}", tmp_path / "data" / name)
    run = fit(
        FEW_SHOT, tmp_path / "data", tmp_path / "run", "--data.novel_classes", "[010, no, 1.50]"
    )
    assert sorted(run.data()["novel classes"]) == ["010", "1.50", "no"]
    assert train("test", [f"--ckpt_path={run.best}", *QUIET]).data() == run.data()


def test_fast_dev_run(gestures, walkers, tmp_path):
    for config, root in ((FEW_SHOT, gestures), (IDENTITY, walkers)):
        assert not fit(
            config, root, tmp_path / "run", "--trainer.fast_dev_run=true", "--report=true"
        ).last.exists()


def test_a_checkpoint_runs_no_code(few_shot_run, capsys):
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung").absolute(),)

    checkpoint = read_checkpoint(few_shot_run.best)
    torch.save({**checkpoint, "trap": Trap()}, "trap.ckpt")
    assert "never loaded" in refusal(capsys, "test", "--ckpt_path=trap.ckpt")

    Path("payload.py").write_text("open('sprung', 'w')")
    sys.path.insert(0, str(Path.cwd()))
    config = checkpoint["kinespike"]["config"]
    config["trainer"]["callbacks"] = [{"class_path": "payload.Callback"}]
    config["data"]["init_args"]["preprocessing"] = {"class_path": "payload.Preprocessing"}
    torch.save(checkpoint, "named.ckpt")
    assert "never loaded" in refusal(capsys, "test", "--ckpt_path=named.ckpt")
    sys.path.pop(0)
    assert not Path("sprung").exists()

    checkpoint["kinespike"]["format_version"] = 99
    torch.save(checkpoint, "future.ckpt")
    assert "newer kinespike" in refusal(capsys, "test", "--ckpt_path=future.ckpt")


def test_a_nan_or_a_dead_network_stops_the_run(walkers, capsys):
    common = ["fit", *IDENTITY, f"--data.root={walkers}"]
    assert "NaN" in refusal(capsys, *common, "--model.learning_rate=3e37")
    line = refusal(
        capsys,
        *common,
        "--model.learning_rate=1e-9",
        "--health.dead_steps=10",
        "--data.time_bins=1",
    )
    assert "has not fired for 14 steps" in line
    assert not list(Path().glob("runs/*/metrics.json"))


def test_unseen_people_are_scored_against_a_gallery(walkers, tmp_path):
    run = fit(IDENTITY, walkers, tmp_path / "run", "--data.novel_classes=[c3,c4]")
    assert run.data()["classes"] == ["c0", "c1", "c2"]
    assert (run.metrics()["test/rank1"], run.metrics()["test/eer"]) == pytest.approx(
        (1, 0), abs=0.2
    )

    for kind in (3, 4):
        shutil.copytree(walkers / "train" / f"c{kind}", tmp_path / "strangers" / f"c{kind}")
    metrics = train(
        "test", [f"--ckpt_path={run.best}", f"--data.root={tmp_path / 'strangers'}", *QUIET]
    ).metrics()
    assert "test/rank1" in metrics
    assert "test/acc" not in metrics


def test_predict_on_an_unlabelled_folder(identity_run, few_shot_run, tmp_path):
    for kind in range(5):
        trees.write_npz(tmp_path / "new" / f"clip{kind}.npz", trees.blob(kind, 77))
    options = [f"--data.root={tmp_path / 'new'}", *QUIET]
    with (
        train("predict", [f"--ckpt_path={identity_run.best}", *options]).folder / "predictions.csv"
    ).open() as file:
        rows = list(csv.DictReader(file))
    assert sum(row["label"] == f"c{Path(row['file']).stem[-1]}" for row in rows) >= 4
    assert np.load(
        train("predict", [f"--ckpt_path={few_shot_run.best}", *options]).folder / "embeddings.npz"
    )["embeddings"].shape == (5, 4 * 4 * 16)


def test_demo_ends_on_a_table_that_says_simulated(capsys):
    Path("brief.yaml").write_text(
        yaml.safe_dump(
            {"trainer": {"max_epochs": 1, "limit_train_batches": 2}, "ablation": {"enabled": False}}
        )
    )
    call("demo", "--config=brief.yaml", "--data.people=6", "--report=false")
    ending = capsys.readouterr().out.split("Reports:")[1]
    assert "Results on simulated data" in ending
    assert ending.count("%") == 6


def test_inspect(tmp_path, walkers, capsys):
    events = trees.blob(0, 0)
    path = trees.write_aedat3(tmp_path / "clip.aedat", events)
    imports = finish(
        start([sys.executable, "-X", "importtime", PROGRAM[1], "inspect", path, "--json"])
    ).splitlines()
    assert not [line for line in imports if line.endswith((" torch", " numba"))]
    expected = {
        "events": 1500,
        "on_events": events["p"].sum(),
        "duration_us": events["t"][-1],
        "width": 128,
        "height": 128,
    }
    assert (
        expected.items()
        <= json.loads(next(line for line in imports if line.startswith("{"))).items()
    )

    call("inspect", walkers, "--json", "--draw", "picture.png")
    assert json.loads(capsys.readouterr().out)["events"]["total"] == 45 * 1500
    assert Path("picture.png").read_bytes().startswith(b"\x89PNG")
    (tmp_path / "empty.csv").touch()
    assert "empty.csv: it is empty" in refusal(capsys, "inspect", tmp_path)


def test_history_has_each_epochs_own_mean_loss(walkers, tmp_path, monkeypatch):
    losses, step = [], Classification.training_step
    monkeypatch.setattr(
        Classification,
        "training_step",
        lambda self, clips: losses.append(step(self, clips)) or losses[-1],
    )
    run = fit(IDENTITY, walkers, tmp_path / "run", "--model.learning_rate=0.03")
    with (run.folder / "history.csv").open() as file:
        logged = [float(row["train/loss"]) for row in csv.DictReader(file)]
    assert logged == pytest.approx(torch.stack(losses).view(2, -1).mean(1).tolist())
    assert logged[0] != logged[1]
