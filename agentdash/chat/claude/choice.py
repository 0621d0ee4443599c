"""Which model answers for an agent, and what that model can take."""

import os
import re

from agentdash import config
from agentdash.config import Agent

DEMO = "demo"

CREDENTIAL_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_PROFILE",
    "ANTHROPIC_IDENTITY_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN_FILE",
)
UP_TO_4_5 = re.compile(r"claude-3|claude-[a-z]+-4(-[0-5])?(?!-[6-9])\b")


def uses_demo(agent: Agent) -> bool:
    """The demo model stands in only for the sample's agents, and only with no credentials."""
    if agent.model == DEMO:
        return True
    return config.current().is_sample and not any(map(os.environ.get, CREDENTIAL_VARIABLES))


def model_for(agent: Agent) -> str:
    return DEMO if uses_demo(agent) else agent.model


def is_recent(model: str) -> bool:
    """From 4.6 on, models think adaptively, compact their history and write 128K tokens."""
    return not UP_TO_4_5.search(model)


def most_output_tokens(model: str) -> int:
    return 128_000 if is_recent(model) else 64_000
