"""Create .venv and install this checkout in it. Does nothing when nothing has changed."""

import fcntl
import hashlib
import os
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"


def main(requirement_files: list[str]) -> None:
    fcntl.flock(os.open(ROOT, os.O_RDONLY), fcntl.LOCK_EX)
    if not PYTHON.exists():
        say("Creating .venv")
        venv.create(VENV, clear=True, symlinks=True)
    for name in requirement_files:
        install(name, ["--requirement", name], what=f"{name} (a minute or two, once)")
    install("pyproject.toml", ["--no-deps", "--editable", "."], what="agentdash")


def install(source: str, arguments: list[str], *, what: str) -> None:
    stamp = VENV / f".installed-{source.replace('/', '-')}"
    # The path counts, because a virtual environment's commands break when it moves.
    fingerprint = hashlib.sha256(bytes(ROOT) + (ROOT / source).read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == fingerprint:
        return
    say(f"Installing {what}")
    command = [*pip(), "install", "--disable-pip-version-check", *arguments]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or []:
            show_progress(line)
    show_progress("")
    if process.returncode:
        sys.exit(f"Could not install {source}: pip's error is above.")
    stamp.write_text(fingerprint)


def pip() -> list[str | Path]:
    """Debian's Python comes without ensurepip, so the machine's own pip is the second choice."""
    if not any(VENV.glob("lib/*/site-packages/pip")):
        if find_spec("ensurepip"):
            subprocess.run([PYTHON, "-m", "ensurepip"], stdout=subprocess.DEVNULL, check=True)
        elif find_spec("pip"):
            return [sys.executable, "-m", "pip", "--python", PYTHON]
        else:
            sys.exit("This Python has no pip: on Debian or Ubuntu, install python3-venv.")
    return [PYTHON, "-m", "pip"]


def show_progress(line: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{line.strip()[:72]}", end="", file=sys.stderr, flush=True)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except PermissionError as error:
        sys.exit(f"Cannot write to {error.filename}: use a checkout of your own.")
    except KeyboardInterrupt:
        sys.exit(130)
