"""Start scripts/run in an empty home: it must come to serve pages, and stop on SIGTERM."""

import os
import subprocess
import tempfile
import threading
from pathlib import Path

import httpx2
from try_install import INHERITED

RUN = Path(__file__).resolve().parent.parent / "scripts" / "run"
PATIENCE_SECONDS = 300


def main(scratch: Path) -> None:
    env = {name: os.environ[name] for name in os.environ if not name.startswith(INHERITED)}
    env["AGENTDASH_HOME"] = str(scratch / "home")
    command = [RUN, "--port", "0"]
    with subprocess.Popen(command, cwd=scratch, env=env, stdout=subprocess.PIPE, text=True) as run:
        watchdog = threading.Timer(PATIENCE_SECONDS, run.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            line = run.stdout.readline()
            assert line.startswith("agentdash is ready at "), line
            httpx2.get(f"{line.split()[-1]}/readyz", trust_env=False).raise_for_status()
        finally:
            run.terminate()
            run.communicate()
    assert run.returncode == 0, run.returncode
    assert not (scratch / "home/postgres/data/postmaster.pid").exists(), "Postgres still runs"
    print("scripts/run starts and stops.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
