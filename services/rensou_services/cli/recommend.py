"""`rensou recommend` and `rensou tune`."""

from typing import Annotated

import typer

from rensou.client import Client
from rensou_services.cli.options import JsonOption, create_option
from rensou_services.terminal import print_json, print_recommendations, print_to_stderr


def recommend_pages(
    user: Annotated[str, typer.Argument(help="The user to recommend pages to.")],
    tag: Annotated[
        str | None,
        create_option("tag", "One of the user's tags. Omit it for home recommendations."),
    ] = None,
    method: Annotated[
        str,
        create_option(
            "method",
            "blend, clusters, composed, words, associations, diffusion, "
            "trending, newest or popular.",
        ),
    ] = "blend",
    limit: Annotated[int, create_option("limit", "The maximum number of pages.")] = 10,
    json: JsonOption = False,
) -> None:
    """Print recommendations for a user."""
    with Client() as client:
        response = client.recommend(user, tag, method=method, limit=limit)
    if json:
        print_json(response)
    elif response.hint:
        print_to_stderr(response.hint)
    else:
        print_recommendations(response.items)


def tune_blend(json: JsonOption = False) -> None:
    """Refit the blend now, and wait until the result is in use."""
    with Client() as client:
        tuning = client.tune()
    if json:
        print_json(tuning)
        return
    for kind, fit in tuning.fits.items():
        if fit.before is None or fit.after is None:
            print(f"{kind}: kept the weights; {fit.examples} queries are too few")
        else:
            print(
                f"{kind}: {'adopted new' if fit.adopted else 'kept the'} weights; nDCG@10 was "
                f"{fit.before:.3f}, and {fit.after:.3f} refitted on {fit.examples:,} queries"
            )
    print(f"took {tuning.seconds:.1f} s")
