"""Command-line options, each of which can also be set by a `RENSOU_*` environment variable."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from rensou.settings import Settings


def get_environment_variable_name(name: str) -> str:
    return "RENSOU_" + name.upper().replace("-", "_")


def create_option(name: str, help: str, **option_arguments: Any) -> Any:
    """Create an option for use in `Annotated`. `name` has no leading dashes, as in `api-key`."""
    return typer.Option(
        f"--{name}", envvar=get_environment_variable_name(name), help=help, **option_arguments
    )


JsonOption = Annotated[bool, create_option("json", "Print the result as JSON.")]


def add_settings_options(*groups: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that adds an option for each setting in `groups` (by default, all).

    The command receives the resulting `Settings` as its first argument.
    """
    fields = [
        field
        for field in dataclasses.fields(Settings)
        if not groups or field.metadata["group"] in groups
    ]

    def decorate_command(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run_command(**arguments: Any) -> None:
            command(
                Settings(**{field.name: arguments.pop(field.name) for field in fields}), **arguments
            )

        command_parameters = list(inspect.signature(command).parameters.values())[1:]
        parameters = [*command_parameters, *map(_build_parameter, fields)]
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {
            parameter.name: parameter.annotation for parameter in parameters
        }
        return run_command

    return decorate_command


def _build_parameter(field: dataclasses.Field[Any]) -> inspect.Parameter:
    name = field.name.replace("_", "-")
    typer_option = typer.Option(
        f"--{name}/--no-{name}" if field.type is bool else f"--{name}",
        envvar=get_environment_variable_name(name),
        help=field.metadata["help"],
        rich_help_panel=field.metadata["group"],
        show_default=field.default != "",
    )
    return inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=field.default,
        annotation=Annotated[field.type, typer_option],
    )
