"""Phrases that the reasons of several signals and methods share."""

from rensou.ranking.query import Query


def format_cluster(query: Query, cluster: int) -> str:
    user, tag = query.view.clusters.get_user_and_tag(cluster)
    return f"{user}[{tag}]"


def describe_seeds(query: Query) -> str:
    """Return what the query's seed pages are to the querying user."""
    if query.tag:
        return f"your [{query.tag}] pages"
    return "your pages" if query.is_home else "this page"


def describe_similar_cluster(query: Query, source: str, n: float, k: float) -> str:
    return f"in {source}, which is like your [{query.tag}] (n={n:.0f}, k={k:.0f})"


def describe_word_link(query: Query, words: list[str]) -> str:
    """`words` come from `WordGraph.find_heaviest_link`."""
    if len(words) == 1:
        return f"shares a key word with {describe_seeds(query)}: {words[0]}"
    return f"links words associated in {describe_seeds(query)}: {' – '.join(words)}"
