"""The names that the Messages API accepts, and how an MCP server's names map to them."""

import hashlib
import re

from tools_app.definition import DefinitionError

MAX_CHARS = 64
TOOL_NAME = re.compile(rf"[a-zA-Z0-9_-]{{1,{MAX_CHARS}}}")
ARGUMENT_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
SEPARATOR = "__"


def ensure_tool_name(name: str) -> None:
    if not isinstance(name, str) or not TOOL_NAME.fullmatch(name):
        raise DefinitionError(f"A tool's name takes 1 to {MAX_CHARS} of a-z, A-Z, 0-9, _ and -.")


def ensure_argument_name(name: str) -> None:
    if not ARGUMENT_NAME.fullmatch(name):
        raise DefinitionError(
            f"The argument {name!r} needs a name of 1 to 64 of a-z, A-Z, 0-9, _, . and -."
        )


def map_name(server: str, remote: str) -> str:
    """Our name for a server's tool. It depends on no other tool, so it never moves to another."""
    name = f"{server}{SEPARATOR}{remote}"
    if TOOL_NAME.fullmatch(name):
        return name
    suffix = hashlib.sha256(remote.encode(errors="replace")).hexdigest()[:8]
    return f"{re.sub('[^a-zA-Z0-9_-]', '_', name)[: MAX_CHARS - 9]}_{suffix}"


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")
