"""Supervised classification, of gestures or of people."""

from functools import partial
from typing import cast

from torch import Tensor

from datamodules.batches import Clips
from datamodules.classification import IdentityDataModule
from datamodules.errors import require
from lightning_modules.encoder import FrameShape
from lightning_modules.losses import ClipOutputs, CountCrossEntropy, Loss
from lightning_modules.readouts import ClassReadout, Readout, SpikeCounts
from lightning_modules.scoring.baseline import PooledFrames
from lightning_modules.scoring.closed_set import (
    score_by_examples,
    score_classifier,
    with_nearest_examples,
)
from lightning_modules.scoring.collecting import ClipCollector, Rows
from lightning_modules.scoring.gallery import score_gallery
from lightning_modules.scoring.groups import facts_of
from lightning_modules.scoring.scores import Scores, Tested
from lightning_modules.task import Stage, Task

GESTURE_HARMONICS = 3


class Classification(Task):
    """Trains one output for each class. Those that training never saw are matched to a gallery."""

    gives = ClipOutputs

    def default_readout(self) -> Readout:
        return SpikeCounts()

    def default_losses(self) -> dict[str, Loss]:
        return {"counts": CountCrossEntropy()}

    @property
    def readout(self) -> ClassReadout:
        return cast(ClassReadout, self.encoder.readout)

    def build(self, frame_shape: FrameShape, n_classes: int) -> None:
        require(
            isinstance(self.readout, ClassReadout),
            f"--model.readout: {type(self.readout).__name__} gives embeddings, not classes",
        )
        super().build(frame_shape, n_classes)

    def forward(self, frames: Tensor) -> Tensor:
        """Each class's logit, such as its spike count, ``[B, classes]``."""
        return self.encoder(frames).output.sum(1)

    def training_step(self, clips: Clips) -> Tensor:
        encoding, operations = self.encode(clips.frames)
        activity, evidence = encoding
        if evidence.requires_grad:  # or else no answer is learnt
            self.hits.add(self.readout.decide, evidence, clips.labels)
        embed = partial(self.encoder.embed, clips.frames, encoding)
        outputs = ClipOutputs(activity, operations, evidence, clips.labels, self.readout, embed)
        return self.loss_of(outputs)

    def observe(self, clips: Clips) -> Rows:
        _, evidence = encoding = self.encoder(clips.frames)
        rows = {"counts": evidence.sum(1), "predictions": self.readout.decide(evidence)}
        if len(self.data.classes) > self.data.n_classes:
            rows["embeddings"] = self.encoder.embed(clips.frames, encoding)
        return rows | facts_of(clips)

    def score(self, rows: Rows, stage: Stage) -> Scores:
        groups = self.data.groups if stage == "test" else {}
        known = score_classifier(rows, groups)
        return known | score_gallery(rows, self._is_novel(rows), groups, self.matching)

    def score_test(self, rows: Rows) -> Tested:
        groups, is_novel = self.data.groups, self._is_novel(rows)
        network, baseline = score_classifier(rows, groups), Scores()
        if network.answers is not None and (training := self._pooled_training_clips()):
            network.answers = with_nearest_examples(network.answers, rows, training)
            baseline = score_by_examples(rows, training, self.data.n_classes, groups, self.matching)
        if is_novel.any():
            judge, baseline_judge = self.judges()
            pooled = rows | {"embeddings": rows["pooled"]}
            network |= score_gallery(rows, is_novel, groups, self.matching, judge)
            baseline |= score_gallery(pooled, is_novel, groups, self.matching, baseline_judge)
        return Tested(rows["indices"], network, baseline)

    def pooled_frames(self) -> PooledFrames:
        """A walk repeats from any phase, so its order is noise. A gesture's is not."""
        return PooledFrames(1 if isinstance(self.data, IdentityDataModule) else GESTURE_HARMONICS)

    def names_to_match(self) -> int:
        return len(self.data.classes) - int(self.data.n_classes)

    def _is_novel(self, rows: Rows) -> Tensor:
        return rows["labels"] >= rows["counts"].size(1)

    def _pooled_training_clips(self) -> Rows:
        """Each rank reads its share."""
        clips, collector, pool = self.data.clips("train"), ClipCollector(), self.baseline()
        for batch in self.data.ordered_loader(clips) if len(clips) else ():
            batch = self.trainer.strategy.batch_to_device(batch)
            collector.add(batch.indices, {"pooled": pool(batch.frames), "labels": batch.labels})
        return collector.take()

    def predict_step(self, clips: Clips) -> Rows:
        evidence = self.encoder(clips.frames).output
        return {
            "indices": clips.indices,
            "predictions": self.readout.decide(evidence),
            "scores": evidence.sum(1).softmax(1).amax(1),
        }
