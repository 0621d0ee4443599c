"""Checkpoints go outside the database, where a rollback or a rewrite cannot follow them."""

import os
import tempfile
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path

from django.utils import timezone

from agentdash.audit.models import Publication
from agentdash.audit.tree import latest_checkpoint
from agentdash.evidence.checkpoints import Checkpoint
from agentdash.evidence.faults import Fault

WEBHOOK_TIMEOUT_SECONDS = 10


class NotPublished(Exception):
    """The webhook did not take a checkpoint. The message leaves out its URL, often a secret."""


def publish_checkpoint(directory: Path | str | None, webhook: str | None) -> None:
    """Hand over the latest checkpoint unless that is done. One failure spares the other place."""
    if not directory and not webhook:
        return
    try:
        checkpoint = latest_checkpoint()
        with ExitStack() as deliveries:
            if webhook:
                deliveries.callback(_post, webhook, checkpoint)
            if directory:
                deliveries.callback(_write, Path(directory), checkpoint)
    except (Fault, NotPublished, OSError) as error:
        Publication.objects.update_or_create({"failure": str(error)}, pk=1)
        raise
    published = {"size": checkpoint.size, "published_at": timezone.now(), "failure": ""}
    Publication.objects.update_or_create(published, pk=1)


def _write(directory: Path, checkpoint: Checkpoint) -> None:
    # With the root in the name, a log that forked cannot overwrite the evidence against it.
    path = directory / f"{checkpoint.size:012d}-{checkpoint.root.hex()[:16]}.checkpoint"
    if path.exists():
        return
    directory.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=directory, prefix=".")
    try:
        with open(descriptor, "wb") as file:
            file.write(checkpoint.note.encode())
            file.flush()
            os.fsync(descriptor)
        os.chmod(draft, 0o644)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


@lru_cache(maxsize=1)  # Only a success is remembered, so a failed delivery is tried again.
def _post(webhook: str, checkpoint: Checkpoint) -> None:
    import httpx2

    try:
        with httpx2.stream(
            "POST",
            webhook,
            content=checkpoint.note.encode(),
            headers={"Content-Type": "text/plain; charset=utf-8"},
            timeout=WEBHOOK_TIMEOUT_SECONDS,
        ) as response:
            if not response.is_success:
                raise NotPublished(f"The checkpoint webhook answered {response.status_code}.")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise NotPublished(f"The checkpoint webhook failed: {type(error).__name__}.") from None
