"""What a trained network loses, and saves, when its input changes."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lightning import Callback, Trainer

from datamodules.clip_set import ClipSet, View
from datamodules.errors import InputError, require
from lightning_modules.callbacks.energy import LoihiEnergy
from lightning_modules.headline import accuracies
from lightning_modules.scoring.collecting import ClipCollector
from lightning_modules.spiking import OperationCounter
from lightning_modules.task import Task

log = logging.getLogger(__name__)


class InputAblation(Callback):
    """Tests again with each preprocessing stage off, with fewer steps, and with added noise.

    The weights stay as trained; `kinespike ablate` is for variants that are trained anew.
    """

    def __init__(
        self,
        enabled: bool = False,
        time_fractions: tuple[float, ...] = (0.25, 0.5, 0.75),
        noise_hz: tuple[float, ...] = (0.1, 1.0),
        idle_ms: float = 0.0,
    ) -> None:
        """Choose the variants.

        Args:
            enabled: Each variant costs one more pass over the test set, so they must be asked for.
            time_fractions: Stop after these shares of the time steps.
            noise_hz: Add background events at these rates for each pixel, before any filter.
            idle_ms: With that noise, put this much of it alone before and after each clip.
        """
        require(
            all(0 < share <= 1 for share in time_fractions),
            "--ablation.time_fractions must be above 0 and at most 1",
        )
        require(all(rate >= 0 for rate in noise_hz), "--ablation.noise_hz cannot be negative")
        require(0 <= idle_ms <= 60_000, "--ablation.idle_ms must be from 0 to 60000")
        self.enabled, self.time_fractions, self.noise_hz = enabled, time_fractions, noise_hz
        self.idle_us = round(1000 * idle_ms)

    def on_test_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if not self.enabled:
            return
        callbacks: list[Callback] = trainer.callbacks  # type: ignore[attr-defined]
        energy = next(
            (callback for callback in callbacks if isinstance(callback, LoihiEnergy)), LoihiEnergy()
        )
        for name, clips, steps in self._variants(module.data.clips("test")):
            metrics = self._test(trainer, module, clips, steps, energy)
            module.report({f"ablation/{name}/{key}": value for key, value in metrics.items()})

    def _variants(self, clips: Any) -> Iterator[tuple[str, Any, int]]:
        for stage in clips.preprocessing.stages():
            without = replace(clips, preprocessing=clips.preprocessing.without(stage))
            if _has_frames_like(without, clips):
                yield f"no_{stage}", without, clips.time_bins
            else:
                log.info("There is no test without %s: the network or a later step needs it", stage)
        for steps in sorted(
            {max(1, round(share * clips.time_bins)) for share in self.time_fractions}
        ):
            yield f"first_{steps}_steps", clips, steps
        for rate in self.noise_hz:
            noisy = replace(clips, noise_hz=rate, idle_us=self.idle_us)
            yield f"noise_{rate:g}_hz", noisy, clips.time_bins

    def _test(
        self, trainer: Trainer, module: Task, clips: Any, steps: int, energy: LoihiEnergy
    ) -> dict[str, float]:
        observed, spent = ClipCollector(), ClipCollector()
        counter = OperationCounter(module.encoder)
        for batch in module.data.ordered_loader(clips):
            batch = trainer.strategy.batch_to_device(batch._replace(frames=batch.frames[:, :steps]))
            with trainer.precision_plugin.test_step_context():
                observed.add(batch.indices, module.observe(batch))
            spent.add(batch.indices, counter.counts)
        counter.close()
        metrics, counts = module.score(observed.take(), "test").metrics, spent.take()
        costs = energy.costs({layer: counts[layer] for layer in counter.counts})
        headline = {name: metrics[name] for name in accuracies(metrics)}
        return headline | {name: costs[name].mean().item() for name in ("synaptic_mj", "total_mj")}


def _has_frames_like(variant: ClipSet, clips: ClipSet) -> bool:
    try:
        (frames,) = variant.frames([View(0)])
    except InputError:
        return False
    return frames.shape[2:] == clips.preprocessing.frame_shape
