"""The private Postgres: no TCP port, and a socket in a directory that only this user can enter."""

import os
import pwd
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import psycopg

from agentdash import home
from agentdash.local import databases, programs
from agentdash.local.server import Server

SETTINGS = {
    "listen_addresses": "",
    "port": "5432",
    "unix_socket_directories": ".",
    "max_connections": "200",
    "full_page_writes": "on",
    "synchronous_commit": "on",
    "jit": "off",
    "timezone": "UTC",
    # Statements, and the details of errors, can hold what people and tools wrote.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_checkpoints": "off",
}


class Postgres(Server):
    name = "Postgres"
    stop_signal = signal.SIGINT  # "Fast shutdown": SIGTERM would wait for every client to leave.

    def __init__(self, root: Path, *, tied: bool = False, fsync: bool = True) -> None:
        super().__init__(root, tied=tied)
        self.data = self.directory / "data"
        self.fsync = fsync

    def url(self, database: str = "agentdash", role: str = "agentdash") -> str:
        return home.private_database_url(database, role, self.root)

    def superuser_url(self, database: str = "postgres") -> str:
        return self.url(database, role="postgres")

    def program(self, name: str) -> Path:
        """A program, such as pg_dump, of the major version that made the data."""
        version = self.data / "PG_VERSION"
        return programs.postgres(int(version.read_text()) if version.exists() else None) / name

    def launch(self, log: BinaryIO) -> None:
        if not self.data.exists():
            self._create_cluster(log)
        # Nothing of the last run is alive, but Postgres would believe a pid that has been reused.
        for stale in ("postmaster.pid", ".s.PGSQL.5432.lock"):
            (self.data / stale).unlink(missing_ok=True)
        settings = SETTINGS | {"fsync": "on" if self.fsync else "off"}
        flags = [f"--{name}={value}" for name, value in settings.items()]
        with _unprivileged(self.data) as (data, options):
            command = [str(self.program("postgres")), "-D", data, *flags]
            self.process.start(command, tied=self.tied, stdout=log, stderr=log, **options)

    def answers(self) -> bool:
        return psycopg.pq.PGconn.ping(self.superuser_url().encode()) == psycopg.pq.Ping.OK

    def prepare(self) -> None:
        with psycopg.connect(self.superuser_url(), autocommit=True) as connection:
            databases.ensure_role(connection, "agentdash")
            databases.ensure_database(connection, "agentdash", owner="agentdash")

    def _create_cluster(self, log: BinaryIO) -> None:
        """Build it under another name, so that an interrupted first start leaves no half."""
        for abandoned in self.directory.glob("draft-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        draft = home.subdirectory(f"draft-{os.getpid()}", self.directory)
        flags = ["--username=postgres", "--auth-local=trust", "--auth-host=reject"]
        flags += ["--encoding=UTF8", f"--locale={programs.utf8_locale()}", "--data-checksums"]
        flags += [] if self.fsync else ["--no-sync"]
        with _unprivileged(draft) as (data, options):
            command = [str(self.program("initdb")), "-D", data, *flags]
            if subprocess.run(command, stdout=log, stderr=log, **options).returncode:
                raise self.failure()
        draft.rename(self.data)


@contextmanager
def _unprivileged(data: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The path that Postgres should use for `data`, and the options to start it with.

    Postgres refuses to run as root, and no other user may enter root's home. So root hands it
    the directory already open, and the directories above stay closed.
    """
    options: dict[str, Any] = {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"}}
    if os.geteuid() != 0:
        yield str(data), options
        return
    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    if data.stat().st_uid != account.pw_uid:
        for path in [*data.rglob("*"), data]:
            os.lchown(path, account.pw_uid, account.pw_gid)
    descriptor = os.open(data, os.O_RDONLY)
    options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    try:
        yield f"/proc/self/fd/{descriptor}", options | {"pass_fds": [descriptor]}
    finally:
        os.close(descriptor)
