"""Keep sensitive arguments out of lists, search and spreadsheets.

A value is masked throughout its conversation, since the operator typed it and the tool or the
model may repeat it. Pages for deciding or auditing one call do not use this.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import Any
from uuid import UUID

from agentdash.audit.reading import fetch, uuid_array
from agentdash.calls.models import Revision
from tools_app.values import to_json

MASK = "••••"
# "1" or "no" cannot be told from ordinary text, and "123" is part of "41235".
MIN_CHARS = 3
MIN_CHARS_INSIDE_WORDS = 8
# A pattern takes long to compile, so a value beyond these is masked only as it was written.
PATTERN_CHARS, PATTERNS = 200, 200

_SPACING = re.compile(r"[\s.,-]")
_SENSITIVE = """
SELECT call.conversation_id::text, revision.sensitive,
    (SELECT text FROM audit_content WHERE id = revision.arguments_id)
FROM calls_call call, LATERAL (
    SELECT sensitive, arguments_id FROM calls_revision
    WHERE call_id = call.id AND sensitive <> '{}' OFFSET 0
) revision
WHERE call.conversation_id = ANY (%s::uuid[])
"""


def masks_for(conversation_ids: Iterable[UUID | str]) -> "Masks":
    """The mask of each of these conversations, from one query."""
    masks = Masks()
    if ids := set(map(str, conversation_ids)):
        for conversation, names, arguments in fetch(_SENSITIVE, [uuid_array(ids)]):
            masks[conversation].add(json.loads(arguments or "{}"), names)
    return masks


class Mask:
    def __init__(self) -> None:
        self.values: set[str] = set()

    def add(self, arguments: dict[str, Any], sensitive: Collection[str]) -> None:
        leaves = _leaves([arguments.get(name) for name in sensitive])
        self.values.update(leaf for leaf in leaves if len(leaf) >= MIN_CHARS)

    def text(self, text: str | None) -> str:
        """`text` without the values, whatever their case, spacing or JSON escapes."""
        if not (text and self.values):
            return text or ""
        literals, pattern = self._matchers
        for literal in literals:
            text = text.replace(literal, MASK)
        return pattern.sub(MASK, text)

    def beginning(self, text: str) -> str:
        """The same for a title, which may have been cut in the middle of a value."""
        masked = self.text(text)
        kept, values = masked.removesuffix("…"), [_bare(value) for value in self.values]
        for start in range(len(kept)):
            tail = _bare(kept[start:])
            if len(tail) >= MIN_CHARS and any(value.startswith(tail) for value in values):
                return f"{kept[:start]} {MASK}".strip()
        return masked

    def arguments(self, revision: Revision) -> dict[str, Any]:
        return self.values_of(revision.argument_values, revision.sensitive)

    def values_of(self, arguments: dict[str, Any], sensitive: Collection[str]) -> dict[str, Any]:
        return {
            name: MASK if name in sensitive else self._inside(value)
            for name, value in arguments.items()
        }

    def _inside(self, value: Any) -> Any:
        if not self.values:
            return value
        if isinstance(value, dict):
            return {self.text(name): self._inside(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._inside(item) for item in value]
        text = value if isinstance(value, str) else to_json(value)
        return value if (masked := self.text(text)) == text else masked

    @cached_property
    def _matchers(self) -> tuple[list[str], re.Pattern[str]]:
        spellings = {
            spelling
            for value in self.values
            for spelling in (value, json.dumps(value)[1:-1], to_json(value)[1:-1])
        }
        longest_first = sorted(spellings, key=lambda spelling: (-len(spelling), spelling))
        short = [spelling for spelling in longest_first if len(spelling) <= PATTERN_CHARS]
        loose = short[-PATTERNS:]
        pattern = re.compile("|".join(map(_pattern, loose)) or "(?!)", re.IGNORECASE)
        return longest_first[: len(longest_first) - len(loose)], pattern


class Masks:
    def __init__(self) -> None:
        self._masks: dict[str, Mask] = defaultdict(Mask)

    def __getitem__(self, conversation_id: UUID | str) -> Mask:
        return self._masks[str(conversation_id)]


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value).strip()


def _bare(value: str) -> str:
    return _SPACING.sub("", value).lower()


def _pattern(value: str) -> str:
    characters = _SPACING.sub("", value)
    if len(characters) < MIN_CHARS:
        pattern = re.escape(value)
    else:
        pattern = r"[\s.,-]{0,3}".join(map(re.escape, characters))
    if len(characters) >= MIN_CHARS_INSIDE_WORDS:
        return pattern
    return rf"(?:(?<![a-z0-9])|(?<=\\[nrt])){pattern}(?![a-z0-9])"
