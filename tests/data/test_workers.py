"""A killed job's output ends only when its last worker has gone, so `finish` waits for them."""

import signal
import sys

from tests.running import finish, start

KILLED_AS_A_LOADER_STARTS = """
import os, signal, sys, time
from datamodules.folder import FolderIdentity

data = FolderIdentity(root=sys.argv[1], num_workers=1)
loader = data.test_dataloader()
os.register_at_fork(
    after_in_parent=lambda: os.kill(os.getpid(), signal.SIGKILL),
    after_in_child=lambda: time.sleep(0.5),
)
iter(loader)
"""
KILLED_WHILE_PREPARING = """
import os, signal
from datamodules.events import parallel

parallel.SECONDS_BEFORE_WORKERS, parallel.cpu_count = 0, lambda: 2
for worker in parallel.parallel_map(lambda _: os.getpid(), range(50), "Preparing"):
    if worker != os.getpid():
        os.kill(os.getpid(), signal.SIGKILL)
"""
WITH_NO_MAIN_GUARD = """
import sys
from datamodules.folder import FolderIdentity

loader = FolderIdentity(root=sys.argv[1], num_workers=1).test_dataloader()
sys.exit(sum(len(batch.frames) for batch in loader))
"""


def test_a_script_needs_no_main_guard_to_load_with_workers(walkers, tmp_path):
    (script := tmp_path / "script.py").write_text(WITH_NO_MAIN_GUARD)
    finish(start([sys.executable, script, walkers]), 5 * 3, timeout=120)


def test_a_loader_worker_ends_with_a_job_that_is_killed_as_it_starts(walkers):
    job = start([sys.executable, "-c", KILLED_AS_A_LOADER_STARTS, walkers])
    finish(job, -signal.SIGKILL, timeout=120)


def test_preparing_workers_end_with_a_killed_job():
    finish(start([sys.executable, "-c", KILLED_WHILE_PREPARING]), -signal.SIGKILL, timeout=120)
