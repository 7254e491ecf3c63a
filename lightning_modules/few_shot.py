"""Few-shot classification: a query takes the class whose examples' mean embedding is nearest."""

import copy
from typing import Any

from torch import Tensor

from datamodules.batches import Clips, Episode
from datamodules.errors import require
from lightning_modules.encoder import Encoder, FrameShape
from lightning_modules.losses import EpisodeOutputs, Loss, PrototypeCrossEntropy
from lightning_modules.nearest import sole_best
from lightning_modules.readouts import ClassReadout, Harmonics, MeanOverTime, Readout
from lightning_modules.scoring.baseline import PooledFrames
from lightning_modules.scoring.collecting import Rows
from lightning_modules.scoring.few_shot import score_few_shot, validate_few_shot
from lightning_modules.scoring.groups import facts_of
from lightning_modules.scoring.scores import Scores, Tested
from lightning_modules.task import Stage, Task


class FewShot(Task):
    """Trains and scores a network's embeddings in episodes.

    If a loss term asks for it, an auxiliary network of the same shape trains beside the main one,
    on half as many time steps (Jing et al., 2022).
    """

    gives = EpisodeOutputs
    auxiliary: Encoder | None

    def default_readout(self) -> Readout:
        return MeanOverTime()

    def default_losses(self) -> dict[str, Loss]:
        return {"ld": PrototypeCrossEntropy()}

    @property
    def terms(self) -> dict[str, Any]:
        """At a weight of 0, a term is not worth a second network."""
        return {
            name: term
            for name, term in super().terms.items()
            if term.weight or not term.needs_slow_stream
        }

    def build(self, frame_shape: FrameShape, n_classes: int) -> None:
        require(
            not isinstance(self.encoder.readout, ClassReadout),
            f"--model.readout: {type(self.encoder.readout).__name__} gives classes, not embeddings",
        )
        super().build(frame_shape, n_classes)
        has_two_streams = any(term.needs_slow_stream for term in self.terms.values())
        self.auxiliary = _with_new_weights(self.encoder) if has_two_streams else None

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.data.with_slow_stream = self.auxiliary is not None

    def forward(self, frames: Tensor) -> Tensor:
        return self.embed(frames)

    def training_step(self, episode: Episode) -> Tensor:
        (activity, fast), operations = self.encode(episode.fast)
        fast, slow = fast.unflatten(0, (episode.n_way, -1)), None
        if self.auxiliary is not None:
            slow = self.auxiliary(episode.slow).output.unflatten(0, (episode.n_way, -1))
        matching = self.encoder.readout.training_matching
        outputs = EpisodeOutputs(activity, operations, fast, slow, episode.n_shot, matching)
        loss = self.loss_of(outputs)
        self.hits.add(sole_best, *outputs.logits_and_targets)
        return loss

    def observe(self, clips: Clips) -> Rows:
        return {"embeddings": self.embed(clips.frames), **facts_of(clips)}

    def score(self, rows: Rows, stage: Stage) -> Scores:
        scoring = validate_few_shot if stage == "val" else score_few_shot
        return scoring(rows, self.data.protocol(stage), self.matching)

    def score_test(self, rows: Rows) -> Tested:
        protocol, (judge, baseline_judge) = self.data.protocol("test"), self.judges()
        return Tested(
            rows["indices"],
            score_few_shot(rows, protocol, self.matching, judge),
            score_few_shot(
                rows | {"embeddings": rows["pooled"]}, protocol, self.matching, baseline_judge
            ),
        )

    def pooled_frames(self) -> PooledFrames:
        readout = self.encoder.readout
        return PooledFrames(readout.harmonics if isinstance(readout, Harmonics) else 1)

    def names_to_match(self) -> int:
        return int(self.data.protocol("test").n_way)

    def predict_step(self, clips: Clips) -> Rows:
        return {"indices": clips.indices, "embeddings": self.embed(clips.frames)}


def _with_new_weights(encoder: Encoder) -> Encoder:
    twin = copy.deepcopy(encoder)
    for layer in twin.modules():
        if callable(reset := getattr(layer, "reset_parameters", None)):
            reset()
    return twin
