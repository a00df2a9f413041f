"""Options that several commands share, and the export of a verdict."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple, Self

import click

from ..errors import StorageError, redact_errors
from .console import print_output
lazy from .._utils import check_writable, write_text
lazy from ..reports.terminal import escape_line, render_terminal
lazy from ..reports.verdict import build_verdict_report, build_verdict_summary
lazy from ..workflows.verdict import Verdict

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class StrictGroup(click.Group):
    """Rejects a repeated single-value option in any command. By default, click uses the last value."""

    def resolve_command(self, ctx: click.Context, args: list[str]) -> tuple[Any, Any, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            context = click.Context(command, ctx, name)
            _, _, parameters = command.make_parser(context).parse_args(list(arguments))
            for option, count in Counter(parameters).items():
                if count > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                    raise click.UsageError(f"{option.opts[0]} takes one value, but was given {count} times.", context)
        return name, command, arguments


def _parse_k(context: click.Context, option: click.Parameter, value: str | None) -> int | dict[str, int] | None:
    try:
        if value is None or "=" not in value:
            return None if value is None else int(value)
        counts = {tier.strip(): int(count) for tier, count in (part.split("=") for part in value.split(","))}
        if len(counts) < value.count("="):
            raise click.BadParameter(f"must name each tier once, got {value!r}")
        return counts
    except ValueError as error:
        raise click.BadParameter(
            f"must be an integer, or one per tier such as block=20,gate=5, got {value!r}"
        ) from error


def _combine_options(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


request_options = _combine_options(
    click.option("-k", callback=_parse_k, metavar="N", help="Trials per case, overall or by tier: block=20,gate=5."),
    click.option("--concurrency", type=int, metavar="N", help="Maximum concurrent requests.  [default: 16]"),
    click.option("--timeout", type=float, metavar="SECONDS", help="Timeout per request.  [default: 120]"),
    click.option("--cache-dir", metavar="DIR", help="Cache directory.  [default: .promptreg]"),
    click.option("--max-calls", type=int, metavar="N", help="Maximum number of requests, including retries."),
    click.option("--max-cost", type=float, metavar="DOLLARS", help="Stop sending requests at this cost."),
)
sampling_options = _combine_options(
    click.option("--suite", required=True, metavar="FILE", help="suite.yaml, or a case file."),
    click.option(
        "--select",
        multiple=True,
        callback=lambda context, option, names: names or None,
        metavar="NAMES",
        help="Run only the cases with these tags, kinds, tiers or ids.",
    ),
    request_options,
    click.option("--dry-run", is_flag=True, help="Estimate the requests, tokens and cost, and send nothing."),
)
report_options = _combine_options(
    click.option("--markdown", metavar="FILE", help="Write the pull-request report."),
    click.option("--html", metavar="FILE", help="Write the report as one self-contained page."),
    click.option("--junit", metavar="FILE", help="Write a JUnit XML report."),
    click.option("--redact", is_flag=True, help="Omit inputs and outputs from everything printed or written."),
)
verdict_output_option = click.option("--out", metavar="FILE", help="Write the verdict as JSON.")


def check_output_path(path: str, input_paths: Iterable[Path]) -> None:
    check_writable(path, input_paths)
    if Path(path).is_file():
        with Path(path).open("rb") as file:
            if b'"holds": "baseline"' in file.read(100):
                raise StorageError(f"{path} is a baseline, and would be overwritten. Specify another file.")


class Exports(NamedTuple):
    out: str | None
    markdown: str | None
    html: str | None
    junit: str | None
    redact: bool

    @classmethod
    def pop_from(cls, options: dict[str, Any], input_paths: list[Path]) -> Self:
        """Remove the export options from `options`, and check that their files are writable."""
        exports = cls._make(options.pop(name, None) for name in cls._fields)
        paths = [path for path in exports if isinstance(path, str)]
        for path in paths:
            check_output_path(path, input_paths)
            if sum(Path(other).resolve() == Path(path).resolve() for other in paths) > 1:
                raise StorageError(f"{path} is specified for two reports. Give each its own file.")
        click.get_current_context().with_resource(redact_errors(exports.redact))
        return exports

    def export_verdict(self, verdict: Verdict, is_summary: bool = False) -> int:
        """Write and print `verdict`, and return its exit code."""
        verdict = verdict.redacted() if self.redact else verdict
        if self.out:
            verdict.save(self.out)
        for path, render in (
            (self.markdown, verdict.to_markdown),
            (self.html, verdict.to_html),
            (self.junit, verdict.to_junit),
        ):
            if path:
                write_text(path, render())
        report = (build_verdict_summary if is_summary else build_verdict_report)(verdict.record)
        print_output(render_terminal(report, sys.stdout.isatty() and not os.environ.get("NO_COLOR")))
        if os.environ.get("GITHUB_ACTIONS") == "true":  # WARN exits 0, so only an annotation makes it visible
            for reason in verdict.reasons:
                level, message = "error" if reason.decision.exit_code else "warning", escape_line(reason.message)
                print_output(f"::{level} title=promptreg {reason.decision}::{message.replace('%', '%25')}")
        return verdict.exit_code
