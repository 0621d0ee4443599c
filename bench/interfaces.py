"""Time a run with each kind of tool, on a small and a large result, and then the commands."""

import io
import json
import sys
import threading
import time
from contextlib import contextmanager, redirect_stdout
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median

import psycopg

from bench.startup import seconds_of
from tests.harness.model import script, serve_model, use
from tests.harness.stack import Stack

ROWS = {"small": 1, "large": 10_000}
TOOLS = """
from agentdash import tool


@tool(risk="read")
def python(rows: int) -> list[dict]:
    '''List orders.'''
    return [{"order": f"ORD-{n}", "note": "words " * 12} for n in range(rows)]
"""
MCP_SERVER = """
import json
from mcp.server import MCPServer

server = MCPServer("orders")


@server.tool(structured_output=False)
def orders(rows: int) -> str:
    '''List orders.'''
    return json.dumps([{"order": f"ORD-{n}", "note": "words " * 12} for n in range(rows)])


server.run()
"""
CONFIG = f"""
modules = ["order_tools"]

[agents.shop]
tools = ["python", "http", "sql", "mcp__orders"]

[tools.http]
kind = "http"
description = "List orders."
risk = "read"
url = "${{ORDERS_URL}}/{{rows}}"
input_schema = {{ required = ["rows"], properties.rows.type = "integer" }}

[tools.sql]
kind = "sql"
description = "List orders."
risk = "read"
database = "${{ORDERS_DATABASE}}"
statement = "SELECT 'ORD-' || n, repeat('words ', 12) FROM generate_series(1, :rows ::int) n"
input_schema = {{ required = ["rows"], properties.rows.type = "integer" }}

[mcp.mcp]
command = ["{sys.executable}", "orders_server.py"]
allow = ["orders"]

[tools.mcp__orders]
risk = "read"
"""
COMMANDS = [
    ["ask", "Hello", "--user", "olga"],
    ["token", "add", "olga"],
    ["check", "--offline"],
    ["audit", "checkpoint"],
    ["audit", "verify"],
    ["rules", "replay", "agentdash.toml"],
]


def main():
    with redirect_stdout(io.StringIO()), _deployed() as stack:
        api, lines = stack.api("olga"), []
        for tool in ("python", "http", "sql", "mcp__orders"):
            times = {
                size: median(_run_ms(api, tool, rows) for _ in range(15))
                for size, rows in ROWS.items()
            }
            lines.append(
                f"{tool}: " + ", ".join(f"{size} {ms:.0f} ms" for size, ms in times.items())
            )
        for command in COMMANDS:
            seconds = median(seconds_of(stack.command, *command) for _ in range(3))
            lines.append(f"agentdash {' '.join(command)}: {seconds:.1f} s")
    print(*lines, sep="\n")


def _run_ms(api, tool, rows):
    started = time.perf_counter()
    run = api.post("runs?wait=60", json={"text": script([use(tool, rows=rows)], "Done.")}).json()
    assert (run["answer"], run["calls"][0]["state"]) == ("Done.", "succeeded"), run
    return (time.perf_counter() - started) * 1000


class _Orders(BaseHTTPRequestHandler):
    def do_GET(self):
        rows = [{"order": f"ORD-{n}", "note": "words " * 12} for n in range(int(self.path[1:]))]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(rows).encode())

    def log_message(self, *_):
        pass


@contextmanager
def _deployed():
    with (
        serve_model() as model,
        ThreadingHTTPServer(("127.0.0.1", 0), _Orders) as orders,
        Stack({"AGENTDASH_LOG_LEVEL": "info"}, fsync=True) as stack,
    ):
        threading.Thread(target=orders.serve_forever, daemon=True).start()
        stack.postgres.start()
        with psycopg.connect(stack.postgres.superuser_url(), autocommit=True) as connection:
            connection.execute("CREATE ROLE reader LOGIN")
            connection.execute("CREATE DATABASE orders")
        stack.env["ORDERS_URL"] = f"http://127.0.0.1:{orders.server_port}"
        stack.env["ORDERS_DATABASE"] = stack.postgres.url("orders", "reader")
        files = {"order_tools.py": TOOLS, "orders_server.py": MCP_SERVER}
        yield stack.deploy(CONFIG, model=model, files=files)


if __name__ == "__main__":
    main()
