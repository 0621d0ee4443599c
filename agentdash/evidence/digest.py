"""The digest that a decision names."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any


def revision_digest(
    *,
    call: str,
    revision: int,
    definition: str,
    arguments: str,
    preview: str | None,
    requirements: Mapping[str, Any],
) -> str:
    """Hash one revision of a call.

    `arguments` and `preview` are salted commitments, so the digest gives away neither and can
    be recomputed from the log after both were erased.
    """
    covered = [call, revision, definition, arguments, preview, requirements]
    text = json.dumps(covered, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
