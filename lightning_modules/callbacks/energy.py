"""What inference would cost on Intel's Loihi, simulated from exact operation counts."""

import logging
from typing import Any

from lightning import Callback, Trainer

from datamodules.batches import Clips
from datamodules.errors import require
from lightning_modules.scoring.collecting import ClipCollector, Rows
from lightning_modules.spiking import OperationCounter, Operations
from lightning_modules.spiking.inventory import synapses, uncounted_layers

log = logging.getLogger(__name__)

MJ_PER_PJ = 1e-9
MS_PER_NS = 1e-6


class LoihiEnergy(Callback):
    """Logs ``energy/*``: means over the test recordings, in all and for each layer."""

    def __init__(
        self,
        synaptic_pj: float = 23.6,
        synaptic_ns: float = 3.5,
        active_update_pj: float = 81.0,
        inactive_update_pj: float = 52.0,
        active_update_ns: float = 8.4,
        inactive_update_ns: float = 5.3,
        mac_pj: float = 4.6,
        add_pj: float = 0.9,
    ) -> None:
        """Set the hardware's constants.

        Loihi's are the pre-silicon figures of Davies et al. (IEEE Micro, 2018). The last two are
        for 32-bit floats at 45 nm (Horowitz, ISSCC 2014).

        Args:
            synaptic_pj: The energy of one synaptic operation on Loihi.
            synaptic_ns: Its time.
            active_update_pj: The energy of a neuron update that fires.
            inactive_update_pj: The energy of one that does not.
            active_update_ns: The time of a neuron update that fires.
            inactive_update_ns: The time of one that does not.
            mac_pj: The energy of a multiply-accumulate, which prices the CNN.
            add_pj: The energy of an addition. An analogue input costs mac_pj / add_pj spikes.
        """
        energies = synaptic_pj, active_update_pj, inactive_update_pj, mac_pj
        require(
            min(*energies, synaptic_ns, active_update_ns, inactive_update_ns) >= 0 and add_pj > 0,
            "--energy constants must be positive",
        )
        self.synaptic_pj, self.synaptic_ns = synaptic_pj, synaptic_ns
        self.update_pj = active_update_pj, inactive_update_pj
        self.update_ns = active_update_ns, inactive_update_ns
        self.mac_pj, self.add_pj = mac_pj, add_pj
        self._collector = ClipCollector()
        self._warned: set[str] = set()

    def price(self, counts: Operations) -> Rows:
        """``synaptic_*`` counts as the few-shot paper does; ``total_*`` adds the neuron updates."""
        synops = counts.additions + counts.multiplications
        synaptic_pj = self.synaptic_pj * (
            counts.additions + counts.multiplications * self.mac_pj / self.add_pj
        )
        update_pj, update_ns = (
            active * counts.active_updates + inactive * counts.inactive_updates
            for active, inactive in (self.update_pj, self.update_ns)
        )
        return {
            "synops": synops,
            "neuron_updates": counts.active_updates + counts.inactive_updates,
            "synaptic_mj": synaptic_pj * MJ_PER_PJ,
            "total_mj": (synaptic_pj + update_pj) * MJ_PER_PJ,
            "synaptic_latency_ms": synops * self.synaptic_ns * MS_PER_NS,
            "total_latency_ms": (synops * self.synaptic_ns + update_ns) * MS_PER_NS,
            "dense_flops": 2 * counts.dense_macs,
            "cnn_mj": counts.dense_macs * self.mac_pj * MJ_PER_PJ,
        }

    def costs(self, counts: Rows) -> Rows:
        """Each clip's costs in all, from the layers' `OperationCounter.counts`."""
        first, *others = counts.values()
        return self.price(Operations(*sum(others, first).double().T))

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        self._warn(trainer, "that cannot be counted", uncounted_layers(module.encoder))

    def on_test_start(self, trainer: Trainer, module: Any) -> None:
        self.on_fit_start(trainer, module)

    def _warn(self, trainer: Trainer, reason: str, layers: list[str]) -> None:
        if trainer.is_global_zero and not self._warned.issuperset(layers):
            self._warned.update(layers)
            log.warning(
                "The energy leaves out layers with weights %s: %s", reason, ", ".join(layers)
            )

    def on_test_batch_start(
        self, trainer: Trainer, module: Any, clips: Clips, number: int, dataloader_idx: int = 0
    ) -> None:
        self._counter = OperationCounter(module.encoder)

    def on_test_batch_end(
        self,
        trainer: Trainer,
        module: Any,
        outputs: Any,
        clips: Clips,
        number: int,
        dataloader_idx: int = 0,
    ) -> None:
        self._counter.close()
        self._collector.add(clips.indices, self._counter.counts)

    def on_test_epoch_end(self, trainer: Trainer, module: Any) -> None:
        rows = self._collector.take()
        counts = {layer: rows[layer] for layer in self._counter.counts}
        # An embedder runs only for classes that training never saw.
        spare = {layer for path, layer in module.encoder.named_modules() if ".embedder." in path}
        idle = [
            name
            for name, layer in self._counter.layers.items()
            if synapses(layer) is not None and layer not in spare and not counts[name].any()
        ]
        self._warn(trainer, "that were never called", idle)
        costs = self.costs(counts)
        module.report({f"energy/{name}": values.mean().item() for name, values in costs.items()})
        module.report(
            {
                "energy/parameters": sum(
                    parameter.numel() for parameter in module.encoder.parameters()
                )
            }
        )
        for layer, layer_counts in counts.items():
            layer_costs = self.costs({layer: layer_counts})
            module.report(
                {
                    f"energy/{layer}/{name}": layer_costs[name].mean().item()
                    for name in ("synops", "synaptic_mj", "total_mj")
                }
            )

        entries = [module.data.splits["test"][index] for index in rows["indices"]]
        columns = {
            "recording": [entry.source.name for entry in entries],
            "class": [entry.label for entry in entries],
        }
        module.findings["energy_by_recording"] = columns | {
            name: values.tolist() for name, values in costs.items()
        }
