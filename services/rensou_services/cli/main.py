"""The `rensou` entry point. Commands import slow modules lazily, to keep start-up fast."""

import os
import sys
from typing import Annotated

import typer

from rensou.errors import RensouError
from rensou_services.cli import (
    backup,
    evaluate,
    export,
    feeds,
    forget,
    import_files,
    recommend,
    replay,
    serve,
    tokens,
)
from rensou_services.terminal import print_to_stderr

app = typer.Typer(
    help="Rensou: a self-hosted, real-time recommender of web pages.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("serve")(serve.serve_all_services)
app.command("run")(serve.run_service)
app.command("import")(import_files.import_files)
app.command("replay")(replay.replay_log)
app.command("export")(export.export_events)
app.command("backup")(backup.write_backup)
app.command("restore")(backup.restore_backup)
app.command("forget")(forget.forget_user)
app.command("recommend")(recommend.recommend_pages)
app.command("tune")(recommend.tune_blend)
app.command("evaluate")(evaluate.evaluate)
app.add_typer(feeds.app, name="feeds")
app.add_typer(tokens.app, name="tokens")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"rensou {version('rensou')}")
        raise typer.Exit


@app.callback()
def read_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Small matrix products gain nothing from BLAS threads. Set this before numpy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app()
    except RensouError as error:
        print_to_stderr(f"rensou: {error}")
        sys.exit(1)
    except OSError as error:
        print_to_stderr(f"rensou: {error.filename or 'error'}: {error.strerror or error}")
        sys.exit(1)
