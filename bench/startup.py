"""How long `--help` and a second `up` take, and what an idle `up` costs."""

import io
import time
from contextlib import redirect_stdout
from statistics import median

import psutil

from tests.harness.stack import Stack

IDLE_SECONDS = 60


def main():
    with redirect_stdout(io.StringIO()), Stack({"AGENTDASH_LOG_LEVEL": "info"}) as stack:
        help_seconds = median(seconds_of(stack.command, "--help") for _ in range(5))
        up, starts = stack.up(), []
        for _ in range(3):
            up.stop()
            starts.append(seconds_of(up.start))
        time.sleep(5)
        before = _cpu_seconds(up.pid)
        time.sleep(IDLE_SECONDS)
        idle = (_cpu_seconds(up.pid) - before) / IDLE_SECONDS
    print(f"--help: {help_seconds:.2f} s")
    print(f"up again: {median(starts):.1f} s")
    print(f"idle: {idle:.1%} of one core")


def seconds_of(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def _cpu_seconds(pid):
    """Of `up` and all that it started: web, worker, Postgres and Redis."""
    processes = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    assert "postgres" in {process.name() for process in processes}
    return sum(sum(process.cpu_times()[:4]) for process in processes)


if __name__ == "__main__":
    main()
