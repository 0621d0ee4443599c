"""Everything that knows the Messages API. The SDK loads slowly, so only `client` pulls it in."""

from agentdash.chat.claude.choice import DEMO, model_for, uses_demo

__all__ = ["DEMO", "model_for", "uses_demo"]
