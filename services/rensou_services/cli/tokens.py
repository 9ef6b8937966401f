"""`rensou tokens`."""

from typing import Annotated
from urllib.parse import quote

import typer

from rensou.client import Client
from rensou_services.cli.options import create_option
from rensou_services.terminal import print_row, print_to_stderr

app = typer.Typer(help="Create, list and revoke tokens.", no_args_is_help=True)


@app.command("add")
def add_token(
    kind: Annotated[str, typer.Argument(help="atom, beacon, read, user or metrics.")],
    user: Annotated[
        str | None, create_option("user", "The token's owner. Omit it for metrics.")
    ] = None,
    name: Annotated[
        str | None, create_option("name", "A description of the token's purpose.")
    ] = None,
) -> None:
    """Create a token, and print its secret."""
    with Client() as client:
        token = client.call("POST", "/v1/tokens", {"kind": kind, "user": user, "name": name})
    print_to_stderr(f"Token {token['id']}. Its secret is shown only once:")
    print(token["token"])


@app.command("list")
def list_tokens() -> None:
    """List the tokens."""
    with Client() as client:
        for token in client.every("/v1/tokens"):
            print_row(token[name] for name in ("id", "kind", "user", "name", "created"))


@app.command("revoke")
def revoke_token(
    id: Annotated[str, typer.Argument(help="The token's id, as printed by `list`.")],
) -> None:
    """Revoke a token."""
    with Client() as client:
        client.call("DELETE", f"/v1/tokens/{quote(id, safe='')}")
