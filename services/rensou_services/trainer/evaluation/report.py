"""Results as tables and as precision–recall curves."""

from itertools import groupby
from pathlib import Path

from rich.console import Console
from rich.table import Table

from rensou_services.trainer.evaluation.results import RECALLS, Estimate, Result

_SPLITS = {
    "stream": "the latest fifth, each just before its event",
    "user": "each user's latest fifth",
    "time": "one cut in time",
    "paper": "the first paper's experiment, with nothing held out",
}


def _group_results(results: list[Result]) -> list[tuple[str, list[Result]]]:
    groups = groupby(results, lambda result: (result.split, result.kind, result.queries))
    return [
        (f"{count:,} {kind} queries, {_SPLITS[split]}", list(group))
        for (split, kind, count), group in groups
    ]


def print_tables(results: list[Result]) -> None:
    def format_estimate(value: Estimate) -> str:
        return f"{value.mean:.3f} ±{(value.high - value.low) / 2:.3f}"

    console = Console()
    for title, group in _group_results(results):
        columns = ("method", "nDCG@10", "recall@10", "precision@10", "avg. prec.", "coverage")
        table = Table(*columns, title=title, title_justify="left", box=None, pad_edge=False)
        for r in group:
            estimates = (r.ndcg, r.recall, r.precision, r.average_precision)
            table.add_row(r.method, *map(format_estimate, estimates), f"{r.coverage:.1%}")
        console.print(table, "")
    console.print("± is half of the 95% interval.")


def draw_curves(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    sections = _group_results(results)
    columns, rows = min(len(sections), 2), (len(sections) + 1) // 2
    figure = Figure((6 * columns, 4 * rows), layout="constrained")
    for index, (title, group) in enumerate(sections, 1):
        axes = figure.add_subplot(rows, columns, index)
        for color, result in enumerate(group):
            if any(result.curve):
                axes.plot(RECALLS, result.curve, f"C{color}", label=result.method)
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, None))
        axes.set_title(title, fontsize=10)
        if axes.lines:
            axes.legend(frameon=False)
    figure.savefig(path, dpi=120)
