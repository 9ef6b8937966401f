"""`rensou serve` and `rensou run`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rensou.errors import InvalidError
from rensou.settings import Settings
from rensou_services.cli.options import add_settings_options, create_option


class ServiceName(StrEnum):
    INGEST = "ingest"
    CLUSTER_STATS = "cluster-stats"
    USERMODEL = "usermodel"
    RECOMMENDER = "recommender"
    TRAINER = "trainer"
    COLLECTOR = "collector"


@add_settings_options()
def serve_all_services(
    settings: Settings,
    data: Annotated[
        Path | None,
        create_option(
            "data", "The directory for the data and API key; by default, a per-user one."
        ),
    ] = None,
    demo: Annotated[bool, create_option("demo", "Load a small simulated community.")] = False,
) -> None:
    """Run every service behind one port."""
    from rensou_services.runtime.all_in_one import serve_all

    serve_all(settings, data, demo)


@add_settings_options()
def run_service(
    settings: Settings, service: Annotated[ServiceName, typer.Argument(help="The service to run.")]
) -> None:
    """Run one service, for Compose and Kubernetes deployments."""
    from rensou_services.runtime.supervisor import create_listener, supervise_service

    if not settings.api_key:
        raise InvalidError("api_key: set RENSOU_API_KEY to the operator's key")
    with create_listener(settings) as listener:
        if settings.workers > 1:
            supervise_service(settings, service, listener)
        else:
            from rensou_services.runtime.process import run_process

            run_process(settings, [service], listener)
