"""A report on a trace, for people."""

from ouzel.diagnostics.bench.layout import bar, table
from ouzel.diagnostics.bench.routes import Caching, Repeat, RouteReport, Skew
from ouzel.sizes import format_size

_HEADS = ("budget", "experts cached", "hit rate", "")
_BAR_COLUMNS = 30


def format_routes(report: RouteReport) -> str:
    recorded = report.recorded
    parts = [
        [
            f"{report.sequences} sequence(s): {report.prompt_tokens:,} tokens of prompts and "
            f"{report.generated_tokens:,} generated",
            f"{report.experts:,} experts in {report.layers} layers, "
            f"of which {report.unpicked_experts:,} were never picked",
        ],
        ["How skewed they are:", *map(_skew, report.skew)],
        ["How often they repeat:", *map(_repeat, report.repeats)],
        [
            "The hit rate at each budget, by a replay through the cache:",
            table(_HEADS, [_row(caching) for caching in report.budgets]),
        ],
        [f"The run itself hit {recorded.hit_rate:.1%}, in {format_size(recorded.budget_bytes)}."],
    ]
    return "\n\n".join("\n".join(lines) for lines in parts)


def _skew(skew: Skew) -> str:
    busiest, picks = skew.share_of_experts, skew.share_of_picks
    return f"  the busiest {busiest:3.0%} of each layer get {picks:.0%} of the picks"


def _repeat(repeat: Repeat) -> str:
    reach = f"  within {repeat.within_tokens} token{'s' * (repeat.within_tokens > 1)}"
    if repeat.share_of_picks is None:
        return f"{reach}: the trace is too short to tell"
    return f"{reach}: {repeat.share_of_picks:.0%} of picks ({repeat.by_chance:.0%} by chance)"


def _row(caching: Caching) -> list[str]:
    return [
        format_size(caching.budget_bytes),
        f"{caching.cached_share:.0%}",
        f"{caching.hit_rate:.1%}",
        bar(caching.hit_rate, _BAR_COLUMNS),
    ]
