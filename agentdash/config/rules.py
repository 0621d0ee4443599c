"""A rule: which calls it is about, and what it asks of them."""

import logging
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from agentdash.config.sections import Group, Seconds, Texts
from tools_app.declarations import Section, Text

logger = logging.getLogger(__name__)


class Rule(Section):
    name: Text
    tool: Text
    when: Text | None = None
    approvals: Annotated[int, Field(ge=1, le=100)] = 1
    group: Group | None = None
    expires_seconds: Seconds = 86_400
    deny: Text | None = None
    window_seconds: Seconds | None = None
    window_by: Texts = []

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.deny and self.model_fields_set & {"approvals", "group", "expires_seconds"}:
            raise ValueError("A rule either denies or asks for approvals. Make it two rules.")
        if self.window_by and not self.window_seconds:
            raise ValueError("`window_by` needs `window_seconds`.")
        return self

    def covers(self, tool_name: str) -> bool:
        return fnmatchcase(tool_name, self.tool)

    def matches(self, variables: Mapping[str, Any]) -> bool:
        """Only a plain `false` lets a call past the rule."""
        if self.when is None:
            return True
        try:
            program, functions = compile_condition(self.when)
            if _has_huge_integer(variables):  # CEL would round it to a float without a word.
                return True
            return program.execute({**functions, **variables}) is not False
        except Exception as error:
            logger.info("The rule %r counts as matching: %s", self.name, type(error).__name__)
            return True


@cache
def compile_condition(source: str) -> tuple[Any, dict[str, Any]]:
    """The program, and the functions of CEL's extensions that it calls. Raises ValueError."""
    import cel

    program = cel.compile(source)
    called = set(program.functions()) - {"contains"}
    extensions = cel.stdlib.STDLIB_FUNCTIONS.items()
    return program, {
        name: function
        for name, function in extensions
        if name in called or ("." in name and re.search(rf"\b{re.escape(name)}\(", source))
    }


def _has_huge_integer(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_has_huge_integer, value.values()))
    if isinstance(value, list | tuple):
        return any(map(_has_huge_integer, value))
    return isinstance(value, int) and not -(2**63) <= value < 2**63
