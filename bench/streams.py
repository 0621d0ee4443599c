"""How long the model's text takes to reach a browser's stream, with many streams open."""

import argparse
import asyncio
import io
import re
import time
from contextlib import redirect_stdout
from statistics import median, quantiles

import aiohttp
import psutil

from bench import ours, work
from tests.harness.model import serve_model

DELTA_MS = 50
WORDS = 300
PARAGRAPH = "{now} " * 30 + "\n\n"
STAMP = re.compile(rb"ms(\d{13})")


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.streams", description=__doc__)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--writing", type=int, default=50, help="replies that stream at once")
    options = parser.parse_args()
    with (
        redirect_stdout(io.StringIO()),
        serve_model("--delta-ms", str(DELTA_MS)) as model,
        ours.deploy(model, {}) as stack,
    ):
        delays, memory = asyncio.run(measure(stack, options.streams, options.writing))
    assert len(delays) == options.writing * WORDS
    print(
        f"{options.streams} streams, {options.writing} replies of {1000 // DELTA_MS} words/s:"
        f" median {median(delays):.0f} ms, p95 {quantiles(delays, n=20)[-1]:.0f} ms,"
        f" web process {memory.rss / 1e6:.0f} MB, {memory.shared / 1e6:.0f} MB of it shared"
    )


async def measure(stack, streams, writing):
    """Each stream watches a conversation of its own."""
    api, delays = ours.Agentdash(stack.url, stack.tokens), []
    await api.start()
    for first in range(0, streams, 20):
        await asyncio.gather(
            *(api.send(n, "Hello") for n in range(first, min(first + 20, streams)))
        )
    cookie = {"Cookie": f"agentdash_session={stack.session_key('olga')}"}
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, headers=cookie) as browser:
        responses = [
            await browser.get(f"{stack.url}/stream/?watch={conversation}")
            for conversation in api.conversations.values()
        ]
        readers = [asyncio.create_task(_read(response, delays)) for response in responses]
        # The words after the last stamp leave it time to stream before the stored reply is shown.
        script = work.script(PARAGRAPH * (WORDS // 30) + "The end. " * 10)
        await asyncio.gather(*(_write(api, n, script) for n in range(writing)))
        memory = psutil.Process(stack.webs[0].pid).memory_info()
        assert not any(reader.done() for reader in readers)
        for reader in readers:
            reader.cancel()
    await api.stop()
    return delays, memory


async def _write(api, number, script):
    await asyncio.sleep(number * 0.021)
    await api.send(number, script)


async def _read(response, delays):
    newest = 0
    async for line in response.content:
        now = time.time() * 1000
        stamps = [stamp for stamp in map(int, STAMP.findall(line)) if stamp > newest]
        delays += [now - stamp for stamp in stamps]
        newest = max(stamps, default=newest)


if __name__ == "__main__":
    main()
