"""Pages that other users tagged with the query's tag, or with the tags that describe the query.

| Signal | Value |
|---|---|
| `same_name` | How many other users gave the page the query's tag |
| `kindred_name` | The same, weighted by their similarity to the user |
| `own_tags` | The cosine of the page's tags to the user's |
| `tags`, `recent_tags` | The same to the tags of the seeds, and of the latest seeds |
| `tagging` | The mean number of tags that its savers gave it |
"""

from collections.abc import Iterator

import numpy as np

from rensou.kernels.arrays import Float32Array, Float64Array, Ids, Int32Array
from rensou.kernels.jit import kernel
from rensou.kernels.postings import PostingLists
from rensou.kernels.products import compute_row_dots, concatenate_rows, scatter_add_rows
from rensou.kernels.sparse import SparseVector, build_indicator
from rensou.kernels.top_k import find_row_argmax, select_top_k_within_budget
from rensou.ranking.eligibility import count_other_savers, get_own_clusters
from rensou.ranking.explanations import describe_seeds
from rensou.ranking.query import Query
from rensou.ranking.seeds import apply_recency_decay, drop_longest_rows, select_latest
from rensou.ranking.signals.base import Candidates, PageSelector, Signal, SignalGroup
from rensou.ranking.signals.clusters import retrieve_cluster_pages, sum_cluster_weights
from rensou.ranking.signals.savers import compute_user_similarity

_MAX_PROFILE_PAGES = 100
_MAX_SEARCH_TAGS = 10
_MAX_ASSIGNMENTS = 6000


class TagSignals(SignalGroup):
    signals = (
        Signal("same_name", 1.0, 1.0, "tags", is_topical=True),
        Signal("kindred_name", 0.5, 0.05, "tags", is_topical=True),
        Signal("own_tags", 0.5, 0.1, "tags"),
        Signal("tags", 1.0, 0.1, "tags", is_topical=True),
        Signal("recent_tags", 0.5, 0.1, "tags", is_topical=True),
        Signal("tagging", 0.0, 1.0, ""),
    )

    @classmethod
    def applies_to(cls, query: Query) -> bool:
        return query.view.clusters.shared_pages.item_count > 0

    def retrieve_candidates(self, selector: PageSelector) -> Iterator[Ids]:
        query, index = self.query, self.view.clusters
        seeds = select_latest(query.seeds.pages, query.scale_budget(_MAX_PROFILE_PAGES))
        recent_seeds = apply_recency_decay(*query.seeds, _MAX_PROFILE_PAGES)
        self._profiles = {
            "own_tags": self._build_profile(self._count_own_tags()),
            "tags": self._build_profile(self._sum_page_tags(seeds)),
            "recent_tags": self._build_profile(self._sum_page_tags(recent_seeds)),
        }
        clusters = index.by_tag[query.tag_id]
        owners = index.owners.take(clusters)
        similarities = compute_user_similarity(query).gather_values(owners)
        self._similar_users_clusters = SparseVector(clusters, similarities).drop_zeros()
        if query.is_home:
            yield self._search_profile(self._profiles["own_tags"], selector)
        else:
            is_source = (owners != query.user) & (index.shared_pages.lengths.take(clusters) > 0)
            yield retrieve_cluster_pages(query, selector, build_indicator(clusters[is_source]))
        yield self._search_profile(self._profiles["tags"], selector)

    def _count_own_tags(self) -> SparseVector:
        query, index = self.query, self.view.clusters
        clusters = index.by_user[query.user]
        sizes = get_own_clusters(query).lengths.take(clusters).astype(np.float64)
        if query.held_out_pages is not None:
            held_out = scatter_add_rows(index.by_page, build_indicator(query.held_out_pages))
            sizes -= held_out.gather_values(clusters)
        return SparseVector(index.tag_ids.take(clusters), sizes).drop_zeros()

    def _sum_page_tags(self, pages: SparseVector) -> SparseVector:
        """Return the tags that the savers of `pages` gave them, with each page counting once."""
        index = self.view.clusters
        saver_counts = np.maximum(self.view.saves.users.lengths.take(pages.ids), 1.0)
        pages = SparseVector(pages.ids, pages.values / saver_counts)
        pages = drop_longest_rows(pages, index.by_page, _MAX_ASSIGNMENTS)
        return scatter_add_rows(index.tags_by_page, pages)

    def _build_profile(self, tag_counts: SparseVector) -> SparseVector:
        """Return a TF-IDF vector of unit length."""
        index = self.view.clusters
        weights = _weight_tags(*tag_counts, index.tag_frequencies, index.shared_pages.item_count)
        return SparseVector(tag_counts.ids, weights)

    def _search_profile(self, profile: SparseVector, selector: PageSelector) -> Ids:
        query, index = self.query, self.view.clusters
        budget = query.scale_budget(_MAX_ASSIGNMENTS) + 1
        tags = select_top_k_within_budget(
            profile, _MAX_SEARCH_TAGS, index.tags.hashes, index.tag_frequencies, budget, min_count=0
        )
        clusters = scatter_add_rows(index.by_tag, tags)
        if query.is_training:
            clusters = clusters.filter_entries(index.owners.take(clusters.ids) != query.user)
        return selector.select_pages_in_rows(index.shared_pages, clusters).ids

    def _get_other_users_tags(self, pages: Ids) -> tuple[PostingLists, Ids]:
        """Return lists of weighted tags, and the row of each of `pages` in them."""
        index = self.view.clusters
        if not self.query.is_training:
            return index.tags_by_page, pages
        # A candidate may be a held-out page, so the user's own tags are subtracted from a copy.
        source, lists = index.tags_by_page, PostingLists(weighted=True)
        lists.reserve_rows(len(pages))
        items, rows = concatenate_rows(source, pages)
        lists.append_items(rows, source.items[items], source.weights[items].astype(np.float64))
        items, rows = concatenate_rows(index.by_page, pages)
        clusters = index.by_page.items[items]
        is_own = index.owners[clusters] == self.query.user
        own_tags = index.tag_ids[clusters[is_own]]
        lists.append_items(rows[is_own], own_tags, np.full(len(own_tags), -1.0), accumulate=True)
        return lists, np.arange(len(pages), dtype=np.int32)

    def compute_features(self, candidates: Candidates) -> Iterator[Float64Array]:
        query, pages = self.query, candidates.pages
        tags, rows = self._get_other_users_tags(pages)
        columns = tags.starts, tags.lengths, tags.items, tags.weights
        query_tag_counts, totals, norms = _summarize_tags(*columns, rows, query.tag_id)
        yield query_tag_counts
        yield sum_cluster_weights(query, self._similar_users_clusters, pages)
        for profile in self._profiles.values():
            yield compute_row_dots(tags, rows, profile) / norms
        yield totals / np.maximum(count_other_savers(query, pages), 1)

    def collect_reason_data(self, signal: str, candidates: Candidates) -> list[str | None]:
        """Return each page's tag that adds most to `signal`."""
        if (profile := self._profiles.get(signal)) is None:
            return [self.query.tag] * len(candidates.pages)
        tags = self.view.clusters.tags
        best = find_row_argmax(*self._get_other_users_tags(candidates.pages), profile, tags.hashes)
        return [tags.names[tag] for tag in profile.ids.take(best).tolist()]

    def format_reason(self, signal: str, data: str) -> str:
        if signal == "same_name":
            return f"tagged [{data}] by others"
        if signal == "kindred_name":
            return f"tagged [{data}] by people who share your pages"
        if signal == "own_tags":
            return f"tagged [{data}], a tag that you use"
        return f"tagged [{data}], like {describe_seeds(self.query)}"


@kernel
def _weight_tags(
    tags: Ids, counts: Float64Array, frequencies: Int32Array, total: int
) -> Float64Array:
    weights, squares = np.empty(len(tags), np.float64), 0.0
    for i in range(len(tags)):
        idf = np.log(np.float32(2 + total / (1 + frequencies[tags[i]])))
        weights[i] = np.sqrt(counts[i]) * idf
        squares += weights[i] * weights[i]
    for i in range(len(tags)):
        weights[i] *= 1 / np.sqrt(squares)
    return weights


@kernel
def _summarize_tags(
    starts: Int32Array, lengths: Int32Array, tags: Ids, counts: Float32Array, rows: Ids, tag: int
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return each row's count of `tag`, its total count, and `√(1 + Σ count²)`."""
    size = len(rows)
    matches, totals = np.empty(size, np.float64), np.empty(size, np.float64)
    norms = np.empty(size, np.float64)
    for i in range(size):
        start, match, total, squares = starts[rows[i]], 0.0, 0.0, 1.0
        for index in range(np.uint32(start), np.uint32(start + lengths[rows[i]])):
            count = counts[index]
            match += count if tags[index] == tag else 0
            total, squares = total + count, squares + count * count
        matches[i], totals[i], norms[i] = match, total, np.sqrt(squares)
    return matches, totals, norms
