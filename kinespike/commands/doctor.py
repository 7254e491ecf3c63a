"""``kinespike doctor``."""

import logging
import sys
import warnings
from collections.abc import Sequence

from kinespike.commands.options import CommandParser

FAILED = 1


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser(
        "doctor",
        "Paste its output into a bug report: it holds none of your paths or names. "
        f"The exit status is {FAILED} if a check fails.",
    )
    parser.add_argument("--no_timing", action="store_true", help="stop after the checks")
    given = parser.parse_args(arguments)
    from kinespike import diagnosis
    from kinespike.report.tables import as_markdown

    logging.disable(logging.WARNING)  # messages and warnings hold paths
    try:
        with warnings.catch_warnings(action="ignore"):
            device = diagnosis.best_device()
            print(as_markdown(diagnosis.machine(device)), flush=True)
            checks, has_passed = diagnosis.kernel_checks(device)
            print(as_markdown(checks), flush=True)
            if not given.no_timing:
                for timing in (diagnosis.step_times, diagnosis.loader_times):
                    print(as_markdown(timing(device)), flush=True)
    finally:
        logging.disable(logging.NOTSET)
    print("All checks passed." if has_passed else "A check FAILED.")
    if not has_passed:
        sys.exit(FAILED)
