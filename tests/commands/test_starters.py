"""The weights that come with the package, on simulated people of a seed that trained nothing."""

import json
from pathlib import Path

import nir
import numpy as np
import pytest
import torch

from datamodules.errors import InputError
from datamodules.simulator.clips import SimulatedAction, SimulatedStroll
from kinespike import starters
from kinespike.checkpoints import KEY, read_checkpoint
from kinespike.models import build_model, model_state
from kinespike.recognition import Recognizer
from kinespike.starters.__main__ import write_starter
from kinespike.training import train
from tests import trees
from tests.running import QUIET, call, refusal

SEED = 2027


def action(number, person, take=0):
    return SimulatedAction(action=number, person=person, take=take, seed=SEED).read()


def test_they_are_small_and_of_the_simulator_alone():
    assert sum(starters.file_of(name).stat().st_size for name in starters.NAMES) < 5e6
    for name in starters.NAMES:
        config = read_checkpoint(f"starter:{name}")[KEY]["config"]
        assert config["data"]["class_path"].startswith("datamodules.simulated.")
        assert config["init_from"] is None
    with pytest.raises(InputError, match="gestures, walkers"):
        Recognizer.starter("dances")


def test_a_persons_actions_are_named_and_their_others_are_not():
    recognizer = Recognizer.starter("gestures")
    for number in range(5):
        recognizer.enroll(str(number), [action(number, 0, take) for take in range(3)])
    labels = [recognizer.judge(action(number, 0, 3)).match.label for number in range(20)]
    assert sum(label == str(number) for number, label in enumerate(labels)) >= 4
    assert labels[5:].count(None) >= 13


def test_the_walkers_network_adds_to_its_frames():
    encoder = build_model(model_state(read_checkpoint("starter:walkers")))
    recognizer, people = Recognizer.starter("walkers"), 25
    walks = [
        SimulatedStroll(person=n, take=take, seed=SEED) for n in range(people) for take in range(3)
    ]
    frames = np.stack(
        [recognizer.preprocessing(walk.read(), recognizer.time_bins) for walk in walks]
    )

    def rank1(embed):
        embeddings = embed(torch.from_numpy(frames))
        nearest = (embeddings @ embeddings.T).fill_diagonal_(-1).argmax(1)
        return (nearest // 3 == torch.arange(3 * people) // 3).float().mean()

    assert rank1(encoder.embed) > rank1(encoder.readout.without_network) + 0.1 > 0.4


def test_enroll_needs_no_dataset(capsys):
    for name, kind in (("examples/wave/1", 1), ("examples/clap/1", 3), ("clip", 3)):
        trees.write_npz(Path(f"{name}.npz"), trees.blob(kind, len(name)))
    call("enroll", "--starter=gestures", "--examples=examples", "--out=mine")
    assert Recognizer.load("mine").recognize("clip.npz").label == "clap"
    assert "exists" in refusal(
        capsys, "enroll", "--starter=gestures", "--examples=examples", "--out=mine"
    )


@pytest.mark.parametrize("name", starters.NAMES)
def test_their_configs_train_and_pack(name):
    few = ["--data.base_classes=4", "--data.test_classes=2", "--data.n_way=4", "--data.test_way=2"]
    run = train("fit", [f"--config=starter_{name}", *few, "--trainer.max_steps=2", *QUIET])
    write_starter(run.best, Path("packed"))
    ours, shipped = (read_checkpoint(path)[KEY] for path in ("packed", f"starter:{name}"))
    assert ours["preprocessing"] == shipped["preprocessing"]
    assert ours["config"]["model"] == shipped["config"]["model"]


def blur(images, rows, columns):
    def windows(n, m):
        return np.exp(-2 * ((np.arange(n) + 0.5) * m / n - np.arange(m)[:, None] - 0.5) ** 2)

    return windows(images.shape[-2], rows) @ images @ windows(images.shape[-1], columns).T


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def steps_as_the_manual_says(frames, activity, own):
    maps = np.einsum("fc,tcyx->tfyx", own["projection.weight"], activity)
    sources = blur(frames, 8, 8), blur(maps + own["projection.bias"][:, None, None], 4, 4)
    for x, logits in zip(sources, own["logits"], strict=True):
        w = np.repeat(np.exp(20 * logits) * [1, own["right_half"]], x.shape[-1] // 2, 1)
        b, m = np.concatenate([x[:1], x[:-1]]), x.mean(0)
        kept = 2 * w[0] * m + w[1] * (x + b - 2 * m), 2 * w[2] * (x - b)
        yield np.stack(kept, 1).reshape(len(x), -1)


def strips_as_the_manual_says(frames, activity, own):
    mean = unit(blur(frames.mean(0), 48, 32).ravel()) - own["centre"]
    yield mean - (own["damping"] * (own["nuisances"] @ mean)) @ own["nuisances"]
    rows = activity.mean(0).transpose(1, 2, 0).reshape(6, -1, 1)
    strips = (own["strips.weight"].reshape(6, own["features"], -1) @ rows).ravel()
    yield (strips - own["norm.running_mean"]) / np.sqrt(own["norm.running_var"] + 1e-5)


@pytest.mark.parametrize(
    ("name", "by_hand"),
    [("gestures", steps_as_the_manual_says), ("walkers", strips_as_the_manual_says)],
)
def test_the_exported_metadata_is_enough_for_the_embedding(name, by_hand):
    call("export", f"--ckpt_path=starter:{name}", "--out=net.nir", "--skip_test")
    own = {
        key: np.array(value)
        for key, value in json.loads(nir.read("net.nir").metadata["readout"]).items()
    }
    state = model_state(read_checkpoint(f"starter:{name}"))
    frames = torch.poisson(
        torch.full((2, *state["frame_shape"]), 0.3), torch.Generator().manual_seed(0)
    )
    activity, output = build_model(state)(frames)
    first, second = (
        [unit(part) for part in by_hand(clip.numpy(), spikes.numpy(), own)]
        for clip, spikes in zip(frames, activity, strict=True)
    )
    shares = 1 - own["share"], own["share"]
    expected = sum(
        share * (a * b).sum(-1) for share, a, b in zip(shares, first, second, strict=True)
    )
    assert (output[0] * output[1]).sum(-1).numpy() == pytest.approx(expected, abs=2e-3)
