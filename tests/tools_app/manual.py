"""The examples in the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def example(page, heading, language="toml"):
    """The first code block in this language under the heading."""
    section = (DOCS / page).read_text().partition(f"# {heading}\n")[2]
    return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]
