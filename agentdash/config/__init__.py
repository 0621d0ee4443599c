"""The configuration file: agents, tools and rules, and which version of them is active."""

from agentdash.config.configuration import Config
from agentdash.config.loading import SAMPLE_FILE, load
from agentdash.config.problems import ConfigError
from agentdash.config.process import active_digest, current, use
from agentdash.config.rules import Rule
from agentdash.config.sections import Agent, Price

__all__ = [
    "SAMPLE_FILE",
    "Agent",
    "Config",
    "ConfigError",
    "Price",
    "Rule",
    "active_digest",
    "current",
    "load",
    "use",
]
