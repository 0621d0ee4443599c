"""Run this file with Python to bring the manual's table of events up to date."""

import re
from pathlib import Path

from agentdash.audit.catalogue import EventType

PAGE = Path(__file__).parents[2] / "docs" / "audit-log.md"


def with_current_table(page):
    rows = "".join(f"| `{kind.value}` | {kind.label} |\n" for kind in EventType)
    head = "| Event | Recorded when |\n| --- | --- |\n"
    start = page.index(head) + len(head)
    return page[:start] + rows + re.sub(r"\A(\|.*\n)*", "", page[start:])


def test_the_manual_lists_the_events_of_the_catalogue():
    page = PAGE.read_text(encoding="utf-8")
    assert page == with_current_table(page), "Run: python tests/audit/test_manual.py"


if __name__ == "__main__":
    PAGE.write_text(with_current_table(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
