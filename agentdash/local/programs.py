"""Find the machine's Postgres and Redis, or fetch them from conda-forge."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from glob import glob
from pathlib import Path

import platformdirs

from agentdash.local import locks
from agentdash.refusals import Refusal

OLDEST_POSTGRES = 15
FETCHED_POSTGRES = 17
# Packagers keep the server's programs off PATH: Debian, Red Hat, Alpine, Homebrew.
POSTGRES_DIRECTORIES = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/libexec/postgresql*",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
)


@cache
def postgres(major: int | None) -> Path:
    """The directory of Postgres's programs: of that major version, or else of any that will do."""
    for directory in _installed_postgres():
        found = _major_version(directory)
        if found == major or (major is None and found >= OLDEST_POSTGRES):
            return directory
    return fetched("postgresql", str(major or FETCHED_POSTGRES))


def redis() -> Path:
    installed = shutil.which("redis-server") or shutil.which("valkey-server")
    return Path(installed) if installed else fetched("valkey-server") / "valkey-server"


def utf8_locale() -> str:
    """One that folds the case of all letters, which searching needs, and is always installed."""
    return "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"


def _installed_postgres() -> Iterator[Path]:
    on_path = [Path(found).resolve().parent for found in [shutil.which("initdb")] if found]
    packaged = [Path(found) for pattern in POSTGRES_DIRECTORIES for found in glob(pattern)]
    for directory in on_path + sorted(packaged, reverse=True):
        complete = all((directory / name).exists() for name in ("postgres", "initdb"))
        # Under root, Postgres runs as another user, who must be able to reach it.
        public = all(path.stat().st_mode & 0o001 for path in [directory, *directory.parents])
        if complete and (public or os.geteuid() != 0):
            yield directory


def _major_version(directory: Path) -> int:
    output = subprocess.run([directory / "postgres", "--version"], capture_output=True, text=True)
    number = re.search(r"\d+", output.stdout)
    return int(number[0]) if number else 0


def fetched(package: str, major: str = "") -> Path:
    """The package's bin directory. It is outside the home because a prefix cannot be moved."""
    place = platformdirs.site_cache_path if os.geteuid() == 0 else platformdirs.user_cache_path
    prefix = place("agentdash") / (package + major)
    done = prefix / ".complete"
    if not done.exists():
        umask = os.umask(0o022)
        try:
            prefix.parent.mkdir(parents=True, exist_ok=True)
            with locks.acquire(prefix.parent / "fetch.lock"):
                if not done.exists():
                    print(f"Fetching {package} from conda-forge (once)", file=sys.stderr)
                    asyncio.run(_install(f"{package} {major}.*" if major else package, prefix))
                    done.touch()
        except Exception as error:  # rattler's exceptions share no base class.
            cause = str(error).strip().partition("\n")[0]
            raise Refusal(
                f"Could not fetch {package} {major}".strip() + f" from conda-forge ({cause}): "
                "install it, or set AGENTDASH_DATABASE_URL and AGENTDASH_REDIS_URL."
            ) from error
        finally:
            os.umask(umask)
    return prefix / "bin"


async def _install(spec: str, prefix: Path) -> None:
    import rattler

    downloads = prefix.parent / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    shutil.rmtree(prefix, ignore_errors=True)
    await rattler.install(
        records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty()
    )
    shutil.rmtree(downloads, ignore_errors=True)
