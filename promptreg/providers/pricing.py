"""The cost of a request in dollars, from the suite's `prices` or else the list prices in genai-prices."""

import re
from collections.abc import Mapping
from functools import cache

lazy import genai_prices

from ..core import Reply, is_mock_model, split_vendor
from ..errors import SuiteError
lazy from ..suite.policy import Price


def compute_cost(
    model: str | None, reply: Reply, prices: Mapping[str, Price], service_tier: str | None = None
) -> float | None:
    """Price the tokens of one request; None if the price or the token count is unknown."""
    model = reply.model or model or ""
    price = prices.get(model) or prices.get(split_vendor(model)[1]) if prices else None
    if reply.input_tokens is None or (price is None and reply.cost_usd is not None):
        return reply.cost_usd
    input_tokens, output_tokens = int(reply.input_tokens), int(reply.output_tokens or 0)
    read_tokens = min(int(reply.cached_input_tokens or 0), input_tokens)
    write_tokens = min(int(reply.cache_write_tokens or 0), input_tokens - read_tokens)
    if price is not None:
        return float(price.compute_cost(input_tokens, output_tokens, read_tokens, write_tokens))
    if min(read_tokens, write_tokens, output_tokens) < 0 or not _has_list_price(model):
        return None
    return _compute_list_cost(model, input_tokens, output_tokens, read_tokens, write_tokens, service_tier)


def has_price(model: str | None, prices: Mapping[str, Price]) -> bool:
    return compute_cost(model, Reply(input_tokens=0), prices) is not None


def reject_misspelled_price(model: str, prices: Mapping[str, Price], suite_name: str) -> None:
    """Reject a key that differs from `model` only in case or punctuation, since the list price would replace it."""
    names = model, split_vendor(model)[1]
    spellings = {re.sub(r"[\W_]", "", name.casefold()) for name in names}
    for key in () if prices.keys() & names else prices:
        if re.sub(r"[\W_]", "", key.casefold()) in spellings:
            raise SuiteError(f"{suite_name}, prices: {key!r} does not match the model {model!r}. Rename the key.")


@cache
def _has_list_price(model: str) -> bool:
    return bool(model) and not is_mock_model(model) and _compute_list_cost(model, 0, 0, 0, 0, None) is not None


def _compute_list_cost(
    model: str, input_tokens: int, output_tokens: int, read_tokens: int, write_tokens: int, service_tier: str | None
) -> float | None:
    provider_id, name = split_vendor(model)
    usage = genai_prices.Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=read_tokens,
        cache_write_tokens=write_tokens,
    )
    context = {"service_tier": service_tier} if service_tier else None
    try:
        return float(genai_prices.calc_price(usage, name, provider_id=provider_id, price_context=context).total_price)
    except LookupError:
        return None
