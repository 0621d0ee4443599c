"""The offline demo model: a few rules, served on loopback as the Messages API."""

from agentdash.local.demo.server import serve

__all__ = ["serve"]
