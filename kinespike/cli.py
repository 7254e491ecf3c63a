"""The command line. Commands are imported only when called, so that help is instant."""

import logging
import sys
from collections.abc import Sequence
from importlib import import_module

from datamodules.errors import InputError, printable
from kinespike.commands import OTHER_COMMANDS, TRAINING_COMMANDS
from kinespike.starting import import_training
from kinespike.stopping import Stopped, stopping_on_signals

USAGE = "\n".join(
    [
        "usage: kinespike COMMAND [options]      (in a clone also: python train.py COMMAND)",
        "",
        "Recognise gestures and people from event cameras with spiking networks.",
        "",
        *(
            f"  {name:10} {purpose}"
            for name, purpose in (TRAINING_COMMANDS | OTHER_COMMANDS).items()
        ),
        "",
        "Each command has its own --help. Start with: kinespike demo",
    ]
)
USAGE_ERROR, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> None:
    command, *options = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    _show_messages()
    try:
        with stopping_on_signals():
            _run(command, options)
    except BrokenPipeError:
        sys.exit(INTERRUPTED)
    except (InputError, OSError) as error:
        print("error:", " ".join(printable(error).splitlines()), file=sys.stderr)
        sys.exit(USAGE_ERROR)
    except Stopped as stopped:
        print(f"\n{stopped}{''.join(getattr(stopped, '__notes__', []))}", file=sys.stderr)
        sys.exit(stopped.status)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _run(command: str, options: list[str]) -> None:
    if command in ("-h", "--help"):
        print(USAGE)
    elif command in TRAINING_COMMANDS:
        import_training()
        import_module("kinespike.training").train(command, options)
    elif command in OTHER_COMMANDS:
        import_module(f"kinespike.commands.{command}").main(options)
    else:
        raise InputError(
            f"there is no command {command!r}; "
            f"choose from {', '.join(TRAINING_COMMANDS | OTHER_COMMANDS)}"
        )


class _Stderr(logging.Handler):
    """Looks ``sys.stderr`` up each time, since progress bars replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def _show_messages() -> None:
    for package in ("kinespike", "datamodules", "lightning_modules"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_Stderr()], False
        logger.setLevel(logging.INFO)
