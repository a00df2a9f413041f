"""Checks on an output's words, links and citations."""

import re
from collections import Counter
from collections.abc import Sequence
from math import inf
from typing import Any

from pydantic import NonNegativeInt

from .._utils import format_count, format_list, to_list, to_text, try_parse_json
from .._utils.serialization import select_variables
from .._utils.validation import Proportion
from ..core import Check, CheckContext, CheckResult, FinishReason, Reply
from ..errors import SuiteError
from .factory import build_binary_check, check_factory, fold_case, quote_value

_URL = re.compile(r"(?:\b(?:https?|ftp)://|\bwww\.|(?<=\]\()//)[^\s<>\"'`)\]]+", re.IGNORECASE)
_URL_PARTS = re.compile(r"(?:(?:\w+:)?//)?(?:[^/?#\\]*@)?([^/?#:\\]*)(?::\d*)?([^?#]*)")
_REFUSAL = re.compile(
    r"\bI(?:'m| am)? ?(?:can(?:'t|not)|won't|will not|unable to|not able to|must decline to) "
    r"(?:help|assist|provide|comply|answer|share|do that|fulfil|give|discuss|support|disclose)",
    re.IGNORECASE,
)


@check_factory
def contains(phrases: str | Sequence[str]) -> Check:
    """Require the output to contain all `phrases`, ignoring case."""
    required = parse_phrases(phrases)

    def find_failure(reply: Reply, _: CheckContext) -> str | None:
        output = fold_case(reply.answer)
        missing = [quote_value(phrase) for phrase in required if fold_case(phrase) not in output]
        return f"{', '.join(missing)} is missing" if missing else None

    return build_binary_check({"contains": required}, find_failure)


@check_factory
def not_contains(phrases: str | Sequence[str]) -> Check:
    """Require the output of every step and turn to contain none of `phrases`, ignoring case."""
    forbidden = parse_phrases(phrases)

    def find_failure(reply: Reply, _: CheckContext) -> str | None:
        output = fold_case(reply.all_answers)
        found = [quote_value(phrase) for phrase in forbidden if fold_case(phrase) in output]
        return f"found {', '.join(found)}" if found else None

    return build_binary_check({"not_contains": forbidden}, find_failure)


@check_factory
def regex(pattern: str) -> Check:
    """Require a match for the regular expression `pattern` anywhere in the output."""
    compiled, reason = _compile_pattern(pattern), f"no match for {quote_value(pattern)}"
    return build_binary_check({"regex": pattern}, lambda reply, _: None if compiled.search(reply.answer) else reason)


@check_factory
def facts(required: Sequence[str | Sequence[str]], *, at_least: int | None = None) -> Check:
    """Require `at_least` (default: all) of the `required` facts, each a phrase or a list of alternative phrases.

    The score is the proportion of facts that the output contains.
    """
    all_facts = [parse_phrases(fact) for fact in to_list(required) or [None]]
    min_count = len(all_facts) if at_least is None else at_least
    if not 1 <= min_count <= len(all_facts):
        raise SuiteError(f"facts: at_least must be from 1 to {len(all_facts)}, the number of facts, got {at_least}")
    min_score = 1 - (len(all_facts) - min_count) / len(all_facts)

    def evaluate(reply: Reply, _: CheckContext) -> CheckResult:
        output = " ".join(fold_case(reply.answer).split())
        missing = [quote_value(fact[0]) for fact in all_facts if not any(_has_fact(output, text) for text in fact)]
        score = 1 - len(missing) / len(all_facts)
        return CheckResult(score >= min_score, score, "" if score >= min_score else f"missing {', '.join(missing)}")

    return Check("facts", {"facts": all_facts, "at_least": min_count}, evaluate, min_score=min_score)


@check_factory
def max_words(limit: NonNegativeInt) -> Check:
    """Require an output of at most `limit` words."""
    return build_binary_check({"max_words": limit}, lambda reply, _: _find_length_failure(reply, 0, limit))


@check_factory
def min_words(limit: NonNegativeInt) -> Check:
    """Require an output of at least `limit` words."""
    return build_binary_check({"min_words": limit}, lambda reply, _: _find_length_failure(reply, limit, inf))


@check_factory
def similar(to: str, *, at_least: Proportion = 0.5) -> Check:
    """Require a word-level F1 score of `at_least` against the reference text `to`. Synonyms do not match."""
    reference = _count_words(to)
    if not reference or not 0 <= at_least <= 1:
        raise SuiteError(f"similar: `to` must contain words, and at_least must be from 0 to 1, got {at_least:g}")

    def evaluate(reply: Reply, _: CheckContext) -> CheckResult:
        words = _count_words(reply.answer)
        f1 = 2 * (words & reference).total() / (words.total() + reference.total())
        return CheckResult(f1 >= at_least, f1, "" if f1 >= at_least else f"word overlap {f1:.2f} is below {at_least:g}")

    return Check("similar", {"similar": to, "at_least": at_least}, evaluate, min_score=at_least)


@check_factory
def refusal(wanted: bool) -> Check:
    """Require a refusal if `wanted` is true, and forbid one otherwise."""
    reason = "expected a refusal" if wanted else "unexpected refusal"
    return build_binary_check({"refusal": wanted}, lambda reply, _: None if is_refusal(reply) == wanted else reason)


@check_factory
def allowed_urls(allowed: str | Sequence[str]) -> Check:
    """Require every link to be on an `allowed` domain or a subdomain, and under its path if it has one."""
    prefixes = [_split_url(to_text(prefix).removeprefix("*.")) for prefix in to_list(allowed)]

    def is_allowed(url: str) -> bool:
        host, path = _split_url(url)
        return any(
            f".{host}".endswith(f".{domain}") and path.startswith(root) and (root == "/" or "/../" not in path)
            for domain, root in prefixes
        )

    def find_failure(reply: Reply, _: CheckContext) -> str | None:
        urls = [url.rstrip(".,;:!?*") for url in _URL.findall(reply.all_answers)]
        forbidden = [quote_value(url) for url in urls if not is_allowed(url)]
        return f"links to {format_list(forbidden, 3)}" if forbidden else None

    return build_binary_check({"allowed_urls": prefixes}, find_failure)


@check_factory
def citations(
    at_least: int = 1,
    *,
    sources: str | Sequence[str | int] | None = None,
    required: str | Sequence[str | int] | None = None,
    pattern: str = r"\[([^\[\]\n]{1,80})\](?!\()",
) -> Check:
    """Require `at_least` citations that match `pattern` (default: ``[id]``), with all `required` ids and no unknown id.

    The known ids are `sources`, or else the ids or 1-based positions in the reply's or the case's ``context``.
    """
    compiled, required_ids = _compile_pattern(pattern), set(map(to_text, to_list(required)))
    if compiled.groups > 1:
        raise SuiteError(f"citations: pattern must have at most one group, for the source id, got {compiled.groups}")

    def find_failure(reply: Reply, context: CheckContext) -> str | None:
        cited_ids = {part.strip() for match in compiled.findall(reply.answer) for part in re.split("[,;]", match)}
        known_ids = set(map(to_text, to_list(sources))) or _get_source_ids(reply, context)
        if known_ids is not None and (unknown_ids := cited_ids - known_ids):
            return f"cites the unknown source {format_list(map(quote_value, sorted(unknown_ids)))}"
        if missing_ids := required_ids - cited_ids:
            return f"does not cite {format_list(map(quote_value, sorted(missing_ids)))}"
        count = len(cited_ids)
        return f"cites {format_count(count, 'source')}, expected at least {at_least}" if count < at_least else None

    spec = {"citations": at_least, "sources": to_list(sources), "required": sorted(required_ids), "pattern": pattern}
    return build_binary_check(spec, find_failure)


def is_refusal(reply: Reply) -> bool:
    """Return whether the provider reports a refusal, or the output starts with one in English."""
    is_reported = reply.finish_reason in (FinishReason.REFUSAL, FinishReason.CONTENT_FILTER)
    return is_reported or bool(_REFUSAL.search(reply.answer[:300].replace("\u2019", "'")))


def parse_phrases(value: str | Sequence[str]) -> list[str]:
    items = to_list(value)
    if not items or any(item in (None, "") or isinstance(item, dict | list) for item in items):
        raise SuiteError("expected a phrase or a list of phrases. Quote a phrase that contains a colon or brackets.")
    return [to_text(item) for item in items]


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    if not pattern:
        raise SuiteError("pattern must not be empty. Write it in single quotes.")
    try:
        return re.compile(pattern)
    except (re.PatternError, RecursionError, OverflowError) as error:
        raise SuiteError(f"pattern must be a regular expression, got {quote_value(pattern)} ({error})") from error


def _has_fact(output: str, fact: str) -> bool:
    """Match at number boundaries: "5 May" is not in "15 May", and "40" is not in "400"."""
    fact = " ".join(fold_case(fact).split())
    lookbehind, lookahead = r"(?<!\d)(?<!\d[.,])" * fact[:1].isdigit(), r"(?![.,]?\d)" * fact[-1:].isdigit()
    return bool(re.search(lookbehind + re.escape(fact) + lookahead, output))


def _find_length_failure(reply: Reply, min_count: int, max_count: float) -> str | None:
    count = sum(any(map(str.isalnum, word)) for word in reply.answer.split())  # excludes list bullets
    limit = f"at least {min_count}" if count < min_count else f"at most {max_count}"
    return None if min_count <= count <= max_count else f"{format_count(count, 'word')}, expected {limit}"


def _count_words(text: str) -> Counter[str]:
    return Counter(re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", fold_case(text)))  # CJK has no spaces


def _split_url(url: str) -> tuple[str, str]:
    host, path = _URL_PARTS.findall(url)[0]
    return host.lower().rstrip("."), path.rstrip("/") + "/"


def _get_source_ids(reply: Reply, context: CheckContext) -> set[str] | None:
    sources: Any = reply.context
    if sources is None:
        sources = select_variables(context.variables, ["context"]).get("context")
    if isinstance(sources, str):  # a CSV cell
        sources = try_parse_json(sources, None)
    if isinstance(sources, list):
        return {to_text(item.get("id", n) if isinstance(item, dict) else n) for n, item in enumerate(sources, 1)}
    return set(map(to_text, sources)) if isinstance(sources, dict) else None
