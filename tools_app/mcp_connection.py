"""One kept connection to an MCP server. Everything here runs on the MCP event loop."""

import asyncio
import logging
import os
import sys
import threading
from collections import deque
from collections.abc import AsyncGenerator, Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from tools_app.declarations import McpDeclaration
from tools_app.definition import OutcomeUnknown, ToolError
from tools_app.failures import describe
from tools_app.http_client import Credentials
from tools_app.secrets import expand, redact

MAX_PAGES = 100
MAX_MESSAGE_BYTES = 50_000_000

logger = logging.getLogger(__name__)


class Connection:
    def __init__(
        self, name: str, declaration: McpDeclaration, credentials: Credentials, directory: Path
    ) -> None:
        self._name = name
        self._declaration = declaration
        self._credentials = credentials
        self._directory = directory
        self._client: asyncio.Future[Client] | None = None
        self._holders: set[asyncio.Task[None]] = set()
        self._complaints: deque[str] = deque(maxlen=1)

    async def list_tools(self) -> list[Any]:
        """Every page of the server's list. Raises ToolError."""
        self._complaints.clear()
        try:
            async with asyncio.timeout(self._declaration.connect_seconds):
                if self._client is not None:
                    with suppress(ConnectionClosedError, SessionNotFoundError):
                        return await self._list_pages()
                    self._disconnect()  # It restarted since we last spoke.
                return await self._list_pages()
        except Exception as error:
            # A server that is only busy keeps its connection, and the calls that are on it.
            if not (isinstance(error, TimeoutError) and self._client and self._client.done()):
                self._disconnect()
            reason = " ".join([f"{describe(error).rstrip('.')}.", *self._complaints])
            raise ToolError(redact(f"The MCP server {self._name} is down. {reason}")) from error

    async def call_tool(
        self, name: str, arguments: Mapping[str, Any], key: str, timeout_seconds: float
    ) -> Any:
        """Send one request, once. Raises ToolError, or OutcomeUnknown if no answer comes."""
        if self._client is None:
            await self.list_tools()
        client = await self._connect()
        meta: Any = {"agentdash/idempotency-key": key} if key else None
        try:
            async with asyncio.timeout(timeout_seconds):
                return await client.call_tool(name, dict(arguments), meta=meta)
        except Exception as error:
            if _was_refused(error):
                raise ToolError(f"The MCP server refused the call: {error}") from error
            raise OutcomeUnknown(f"The MCP server gave no result ({describe(error)}).") from error

    async def close(self) -> None:
        self._disconnect()
        await asyncio.gather(*self._holders, return_exceptions=True)

    async def _list_pages(self) -> list[Any]:
        client = await self._connect()
        tools, cursor = [], None
        for _ in range(MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                return tools
        raise ToolError(f"Its list of tools goes on for more than {MAX_PAGES} pages")

    async def _connect(self) -> Client:
        if self._client is None:
            self._client = asyncio.get_running_loop().create_future()
            holder = asyncio.create_task(self._hold(self._client))
            self._holders.add(holder)
            holder.add_done_callback(self._holders.discard)
        return await asyncio.shield(self._client)

    def _disconnect(self) -> None:
        self._client = None
        for holder in self._holders:
            if not holder.cancelling():
                holder.cancel()

    async def _hold(self, connected: asyncio.Future[Client]) -> None:
        """The SDK's contexts must be entered and left by one task, so this one stays in them."""
        try:
            async with AsyncExitStack() as stack:
                # A result that misses its output schema still tells that the call has happened.
                client = Client(
                    await self._transport(stack), cache=None, validate_tool_results=False
                )
                connected.set_result(await stack.enter_async_context(client))
                await asyncio.Event().wait()
        except Exception as error:
            if not connected.done():
                connected.set_exception(error)
        finally:
            if not connected.done():
                connected.set_exception(ToolError("The connection was closed"))
            connected.exception()  # Nobody may be waiting any more.
            if self._client is connected:
                self._client = None

    async def _transport(self, stack: AsyncExitStack) -> Any:
        declaration = self._declaration
        if declaration.url:
            http = httpx2.AsyncClient(
                auth=_Auth(self._credentials, self._complaints),
                timeout=httpx2.Timeout(None, connect=declaration.connect_seconds),
                limits=httpx2.Limits(max_connections=None),
            )
            return streamable_http_client(
                expand(declaration.url),
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            )
        program, *arguments = map(expand, declaration.command or ())
        # A server that is installed beside agentdash is found without activating the environment.
        path = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
        env = {"PATH": path} | {name: expand(value) for name, value in declaration.env.items()}
        reader, writer = os.pipe()
        threading.Thread(target=self._relay_errors, args=[reader], daemon=True).start()
        return stdio_client(
            StdioServerParameters(command=program, args=arguments, env=env, cwd=self._directory),
            errlog=stack.enter_context(os.fdopen(writer, "w")),
        )

    def _relay_errors(self, pipe: int) -> None:
        """The server holds secrets too, so what it prints reaches the log only through here."""
        with open(pipe, encoding="utf-8", errors="replace") as lines:
            for line in filter(None, map(str.strip, map(redact, lines))):
                self._complaints.append(f"It last printed: {line[:300]}")
                logger.debug("MCP server %s: %s", self._name, line)


class _Auth(httpx2.Auth):
    def __init__(self, credentials: Credentials, complaints: deque[str]) -> None:
        self._credentials = credentials
        self._complaints = complaints

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        request.headers.update(await asyncio.to_thread(self._credentials.headers))
        response = yield request
        if response.status_code == 401:
            self._credentials.forget_token()
        if response.is_error and request.method == "POST":
            self._complaints.append(f"It answered HTTP {response.status_code}.")


def _was_refused(error: Exception) -> bool:
    if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
        return True
    refusals = (INVALID_PARAMS, METHOD_NOT_FOUND)
    return isinstance(error, SessionNotFoundError) or (
        isinstance(error, MCPError) and error.code in refusals
    )
