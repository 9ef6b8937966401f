"""`rensou evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from rensou.errors import InvalidError
from rensou.settings import Settings
from rensou_services.cli.options import JsonOption, add_settings_options, create_option
from rensou_services.cli.replay import EventLogArgument
from rensou_services.terminal import print_json


class Splits(StrEnum):
    ALL = "all"
    STREAM = "stream"
    BOTH = "both"
    USER = "user"
    TIME = "time"
    NONE = "none"


@add_settings_options("Methods")
def evaluate(
    settings: Settings,
    log: EventLogArgument,
    split: Annotated[
        Splits,
        create_option(
            "split", "Test on a replayed stream, or on a split by user or time, or both."
        ),
    ] = Splits.ALL,
    paper: Annotated[
        bool, create_option("paper", "Also run the first paper's own experiment.")
    ] = False,
    queries: Annotated[
        int, create_option("queries", "The maximum number of queries of each kind.", min=1)
    ] = 500,
    json: JsonOption = False,
    plot: Annotated[
        Path | None,
        create_option("plot", "Draw precision–recall curves in this PNG, SVG or PDF file."),
    ] = None,
) -> None:
    """Measure every method on held-out parts of a log. Needs no server."""
    from rensou_services.trainer.evaluation.report import draw_curves, print_tables
    from rensou_services.trainer.evaluation.run import evaluate_log
    from rensou_services.trainer.evaluation.splits import SplitName

    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InvalidError("plot: the file's name must end in .png, .svg or .pdf")
    names: list[SplitName] = (
        ["user", "time"] if split == Splits.BOTH else ["stream", "user", "time"]
    )
    splits = [name for name in names if split in (Splits.ALL, Splits.BOTH, name)]
    results = evaluate_log(log, settings, splits, paper, queries)
    if json:
        print_json({"results": results})
    else:
        print_tables(results)
    if plot:
        draw_curves(results, plot)
