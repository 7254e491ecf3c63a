"""``kinespike export``."""

import json
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from datamodules import parts
from datamodules.errors import InputError, import_extra, require
from kinespike.commands.options import CommandParser
from kinespike.export import seal
from kinespike.report.parts import Table
from kinespike.report.tables import print_table
from kinespike.starting import import_training
from lightning_modules.headline import accuracies

LOIHI_BITS = 8
FROM_TRAINING = "classes", "time_bins", "preprocessing", "read_options", "camera_sensor"
# For each suffix: the library that it needs, and the module that has its `serialize`.
FORMATS = {
    ".nir": ("nir", "kinespike.export.nir_graph"),
    ".onnx": ("onnxscript", "kinespike.export.onnx_graph"),
}


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("export", "Other options, such as --data.root, go to the two tests.")
    parser.add_argument("--ckpt_path", type=Path, required=True, help="a checkpoint")
    parser.add_argument(
        "--out", type=Path, help="a .nir or .onnx file; by default a .nir beside the checkpoint"
    )
    parser.add_argument(
        "--weight_bits",
        type=int,
        choices=range(2, 17),
        metavar="BITS",
        help="round the exported weights to this many bits",
    )
    parser.add_argument(
        "--skip_test",
        action="store_true",
        help="do not measure the accuracy with full and with rounded weights",
    )
    parser.add_trust_option()
    given, passed_on = parser.parse_known_args(arguments)
    require(not (given.skip_test and passed_on), f"unrecognized arguments: {' '.join(passed_on)}")
    out = given.out or given.ckpt_path.with_suffix(".nir")
    require(
        out.suffix.lower() in FORMATS,
        f"--out must end in .nir or .onnx, which chooses the format, so {out} is not written",
    )

    from kinespike.cluster import is_first_rank

    if is_first_rank():
        _write_graph(given.ckpt_path, out, given.weight_bits, given.trust)
        print(f"Wrote {out}")
    if not given.skip_test:
        passed_on += [f"--trust={package}" for package in given.trust]
        try:
            _compare_accuracy(given.ckpt_path, given.weight_bits or LOIHI_BITS, passed_on)
        except InputError as error:
            raise InputError(
                f"the graph is written, but its accuracy is not measured: {error}. "
                "--skip_test leaves that out"
            ) from error


def _write_graph(path: Path, out: Path, bits: int | None, trust: list[str]) -> None:
    seal.require_replaceable(out)
    library, writer = FORMATS[out.suffix.lower()]
    import_extra(library, "export", "export")
    from kinespike.checkpoints import KEY, read_checkpoint
    from kinespike.models import build_model, model_state
    from kinespike.settings.trust import Trust
    from lightning_modules.readouts import Correcting, Harmonics
    from lightning_modules.spiking.folding import quantize

    checkpoint = read_checkpoint(path)
    encoder = build_model(model_state(checkpoint), Trust.of(trust))
    if bits:
        quantize(encoder, bits)
    facts = {name: checkpoint[KEY][name] for name in FROM_TRAINING}
    if isinstance(readout := encoder.readouts[-1], Harmonics):
        facts["readout"] = {"weights": readout.weights().tolist(), "blur": readout.blur}
    elif isinstance(readout, Correcting):
        weights = {name: tensor.tolist() for name, tensor in readout.state_dict().items()}
        facts["readout"] = parts.describe(readout)["init_args"] | weights
    metadata = {name: json.dumps(value) for name, value in facts.items()} | {"checksum": seal.BLANK}
    frame_shape = tuple(checkpoint[KEY]["frame_shape"])
    seal.write(out, import_module(writer).serialize(encoder, frame_shape, metadata))


def _compare_accuracy(path: Path, bits: int, options: list[str]) -> None:
    from kinespike.cluster import is_first_rank

    import_training()
    from kinespike.training import train

    with tempfile.TemporaryDirectory() as folder:
        common = [
            f"--ckpt_path={path}",
            *options,
            "--report=false",
            "--trainer.enable_progress_bar=false",
        ]
        runs = [
            train(
                "test",
                [*common, f"--weight_bits={value}", f"--trainer.default_root_dir={folder}/{value}"],
                quiet=True,
            )
            for value in ("null", bits)
        ]
        if not is_first_rank():
            return
        full, rounded = (run.metrics() for run in runs)
    names = accuracies(full, "test/")
    print_table(
        Table(
            "Accuracy",
            ["", "float32 weights", f"{bits}-bit weights"],
            [(name, f"{full[name]:.1%}", f"{rounded[name]:.1%}") for name in names],
        )
    )
