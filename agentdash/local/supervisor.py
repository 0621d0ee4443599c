"""Keep the parts of `up` running."""

import sys
import time
from collections.abc import Sequence
from typing import NoReturn, Protocol

from django.conf import settings

from agentdash import home
from agentdash.local import services
from agentdash.local.process import Process
from agentdash.refusals import Refusal

WATCH_SECONDS = 0.25
# A part that dies this soon after it was restarted waits twice as long the next time.
STEADY_SECONDS = 30


class Part(Protocol):
    name: str
    process: Process

    def start(self) -> None: ...


class Child:
    """Another agentdash command, started the way that this one was."""

    def __init__(self, name: str, *arguments: str) -> None:
        self.name = name
        self.arguments = arguments
        self.process = Process(name, home.directory())
        self._config_edited_at = _config_edited_at()

    def start(self) -> None:
        if _config_edited_at() != self._config_edited_at:
            progress(f"{settings.CONFIG_FILE} has changed: runs may wait until you restart `up`.")
        program = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
        command = [sys.executable, *program, self.name, "--under-up", *self.arguments]
        # If `up` is killed, the children finish their calls and the last one stops the servers.
        env = services.environment_for_children()
        self.process.start(command, tied=True, env=env, stdout=sys.stderr)


def supervise(parts: Sequence[Part]) -> NoReturn:
    not_before = dict.fromkeys(parts, float("-inf"))
    delay = dict.fromkeys(parts, 0.0)
    while True:
        time.sleep(WATCH_SECONDS)
        for part in parts:
            overdue = time.monotonic() - not_before[part]
            if overdue < 0 or part.process.running:
                continue
            progress(f"{part.name} stopped: starting it again")
            try:
                part.start()
            except Refusal as error:
                progress(str(error))
            steady = overdue > STEADY_SECONDS
            delay[part] = 1 if steady else min(delay[part] * 2, STEADY_SECONDS)
            not_before[part] = time.monotonic() + delay[part]


def progress(text: str) -> None:
    try:
        print(text, file=sys.stderr, flush=True)
    except OSError:  # The terminal has closed, and there is still work to stop.
        return


def _config_edited_at() -> float | None:
    path = settings.CONFIG_FILE
    return path.stat().st_mtime if path and path.exists() else None
