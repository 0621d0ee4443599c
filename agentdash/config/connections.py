"""The part of `check` that reaches out: it lists MCP tools and signs in, but calls no tool."""

from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase

from agentdash.config.configuration import Config
from agentdash.config.loading import rule_key
from agentdash.config.problems import Problem, Problems
from agentdash.config.references import References
from tools_app.arguments import suggest
from tools_app.mcp import Listing, McpServer


def check_connections(config: Config) -> list[Problem]:
    problems, toolbox = Problems(), config.toolbox
    tools, down = dict(toolbox.tools), []
    looks = [(server, server.look()) for server in toolbox.servers]
    with ThreadPoolExecutor(8) as threads:
        for name, health in zip(tools, threads.map(config.health, tools.values()), strict=True):
            if health.ok is False:
                problems.add(f"tools.{name}", health.detail)
    unusable: list[str] = []
    for server, look in looks:
        listing = look.result()
        if listing.failure:
            down.append(server)
            problems.add(f"mcp.{server.name}", listing.failure)
        else:
            tools |= listing.tools
            unusable += listing.unusable
            _check_listing(server, listing, problems)

    references = References(toolbox, tools, down, problems, broken=unusable)
    references.check_overrides()
    for agent in config.agents.values():
        references.check_agent(agent)
    for number, rule in enumerate(config.rules):
        references.check_rule(rule_key(number), rule, config.agents)
    return problems.found


def _check_listing(server: McpServer, listing: Listing, problems: Problems) -> None:
    for pattern in server.declaration.allow:
        if not any(fnmatchcase(name, pattern) for name in listing.offered):
            hint = suggest(pattern, listing.offered)
            problems.add(f"mcp.{server.name}.allow", f"The server has no `{pattern}`. {hint}")
    for name, reason in listing.unusable.items():
        problems.add(f"mcp.{server.name}", f"`{name}` cannot be used. {reason}")
