"""Count and price the tokens of a reply."""

from decimal import Decimal
from typing import Any

import genai_prices

from agentdash import config
from agentdash.chat.claude.choice import DEMO
from agentdash.chat.claude.reply import Reply

PRICE_LISTS = {"bedrock": "aws", "vertex": "google"}
US_ONLY_SURCHARGE = Decimal("1.1")
PRECISION = Decimal("1e-10")


def meter(reply: Reply) -> dict[str, Any]:
    """The fields of `Metered` for this reply. A price that is not known is never taken as 0."""
    # With compaction, the totals leave out the pass that wrote the summary.
    passes = [_counts(usage) for usage in reply.usage.get("iterations") or [reply.usage]]
    prices = [_price(reply.model, **counts) for counts in passes]
    cost = sum(filter(None, prices), Decimal(0))
    if reply.usage.get("inference_geo") == "us":
        cost *= US_ONLY_SURCHARGE
    return {
        "input_tokens": sum(counts["fresh"] for counts in passes),
        "output_tokens": sum(counts["output"] for counts in passes),
        "cache_read_tokens": sum(counts["read"] for counts in passes),
        "cache_write_tokens": sum(counts["written"] for counts in passes),
        "priced_usd": cost.quantize(PRECISION),
        "unpriced_steps": int(None in prices),
    }


def _counts(usage: dict[str, Any]) -> dict[str, int]:
    written = usage.get("cache_creation_input_tokens") or 0
    written_1h = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
    return {
        "fresh": usage.get("input_tokens") or 0,
        "output": usage.get("output_tokens") or 0,
        "read": usage.get("cache_read_input_tokens") or 0,
        "written": written,
        "written_1h": min(written, written_1h),
    }


def _price(
    model: str, *, fresh: int, output: int, read: int, written: int, written_1h: int
) -> Decimal | None:
    if model == DEMO or not (fresh or output or read or written):
        return Decimal(0)
    current = config.current()
    if price := current.prices.get(model):
        return (
            fresh * price.input
            + output * price.output
            + read * price.cache_read
            + (written - written_1h) * price.cache_write_5m
            + written_1h * price.cache_write_1h
        ) / 1_000_000
    usage = genai_prices.Usage(
        input_tokens=fresh + read + written,
        output_tokens=output,
        cache_read_tokens=read or None,
        cache_write_tokens=written or None,
        cache_write_1h_tokens=written_1h or None,
    )
    for price_list in dict.fromkeys([PRICE_LISTS.get(current.provider, "anthropic"), "anthropic"]):
        try:
            return genai_prices.calc_price(usage, model, provider_id=price_list).total_price
        except LookupError:
            continue
    return None
