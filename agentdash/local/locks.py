"""File locks. The kernel frees one when its holder dies, so none can go stale."""

import fcntl
from pathlib import Path
from typing import TextIO


def acquire(path: Path, *, shared: bool = False) -> TextIO:
    """Wait for the lock. It lasts until the file is closed by every process that has it open."""
    file = path.open("a+")
    fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
    return file


def try_acquire(path: Path) -> TextIO | None:
    file = path.open("a+")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def is_held(path: Path) -> bool:
    """Whether someone holds the lock exclusively."""
    with path.open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
