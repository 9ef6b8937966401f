"""The posting lists, their products and the top-k selection equal Python lists and dictionaries."""

from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rensou.kernels.arrays import BACKGROUND_RESIZE_THRESHOLD, as_ids
from rensou.kernels.interning import Int64Interner
from rensou.kernels.postings import PostingLists
from rensou.kernels.products import compute_row_dots, compute_row_dots_adaptive, scatter_add_rows
from rensou.kernels.scratch import get_scratch_buffers, reserve_scratch
from rensou.kernels.sparse import SparseVector
from rensou.kernels.top_k import select_top_k, select_top_k_within_budget
from rensou.ranking.seeds import apply_recency_decay, drop_longest_rows

ROW_COUNT, ITEM_COUNT = 6, 12
ALL_ROWS = as_ids(range(ROW_COUNT))
HASHES = np.random.default_rng(0).integers(-(2**62), 2**62, ITEM_COUNT)

pair_lists = st.lists(
    st.tuples(st.integers(0, ROW_COUNT - 1), st.integers(0, ITEM_COUNT - 1)),
    unique=True,
    min_size=1,
)
seeded = settings(max_examples=100, derandomize=True, deadline=None)

reserve_scratch(ITEM_COUNT)


def split_pairs(pairs):
    return as_ids([row for row, _ in pairs]), as_ids([item for _, item in pairs])


@seeded
@given(st.lists(pair_lists, max_size=12), st.integers(0, ITEM_COUNT))
def test_timed_lists_and_products_equal_dictionaries(batches, count):
    lists, reference = PostingLists(timed=True), [{} for _ in ALL_ROWS]
    lists.reserve_rows(ROW_COUNT)
    for index, batch in enumerate(batches):
        removed = [(row, item) for row, item in batch if reference[row].pop(item, None) is not None]
        added = sorted(set(batch) - set(removed), key=lambda pair: (pair[0], HASHES[pair[1]]))
        lists.remove_items(*split_pairs(removed))
        lists.insert_sorted(*split_pairs(added), np.full(len(added), 1.0 + index % 3), HASHES)
        for row, item in added:
            reference[row][item] = 1.0 + index % 3
    for row, times in enumerate(reference):
        assert lists[row].tolist() == sorted(times, key=lambda item: (times[item], HASHES[item]))
        assert lists.get_times(row).tolist() == sorted(times.values())
    assert lists.item_count == sum(map(len, reference))

    rows, sums = SparseVector(as_ids([0, 2, 3]), np.array([1.0, 2.0, 1.0])), Counter()
    for row, weight in zip(*rows, strict=True):
        sums.update(dict.fromkeys(reference[row], weight))
    product = scatter_add_rows(lists, rows)
    assert dict(zip(*product, strict=True)) == sums
    assert set(scatter_add_rows(lists, rows, excluded=count).ids) == sums.keys() - {count}
    order = sorted(sums, key=lambda item: (-sums[item], HASHES[item]))
    assert select_top_k(product, count, HASHES).ids.tolist() == order[:count]
    expected_dots = [sum(sums[item] for item in items) for items in reference]
    assert compute_row_dots(lists, ALL_ROWS, product).tolist() == expected_dots

    transposed = PostingLists()
    transposed.reserve_rows(ITEM_COUNT)
    for row in range(ROW_COUNT):
        transposed.append_items(lists[row], np.full(len(reference[row]), row, np.int32))
    for items in ([3], [3, 1], range(ITEM_COUNT)):
        dots = compute_row_dots_adaptive(transposed, lists, as_ids(items), rows)
        assert dots.tolist() == [sums[item] for item in items]

    kept_lengths, total = set(), 0
    for length in sorted(len(reference[row]) for row in rows.ids):
        total += length
        kept_lengths |= {length} if not kept_lengths or total < count else set()
    expected_rows = [
        row for row in rows.ids if total <= count or len(reference[row]) in kept_lengths
    ]
    assert drop_longest_rows(rows, lists, count).ids.tolist() == expected_rows
    assert not get_scratch_buffers().sums.any() and not get_scratch_buffers().indexes.any()


@seeded
@given(st.lists(pair_lists, max_size=12))
def test_accumulated_weights_equal_a_counter(batches):
    lists, reference = PostingLists(weighted=True), Counter()
    lists.reserve_rows(ROW_COUNT)
    for index, batch in enumerate(batches):
        signs = [-1.0 if reference[pair] and index % 2 else 1.0 for pair in batch]
        lists.append_items(*split_pairs(batch), np.array(signs), accumulate=True)
        reference.update(dict(zip(batch, signs, strict=True)))
    assert +reference == {
        (row, item): weight
        for row in range(ROW_COUNT)
        for item, weight in zip(lists[row], lists.get_weights(row), strict=True)
    }
    assert lists.item_count == len(+reference)
    items = range(ITEM_COUNT)
    vector = SparseVector(as_ids(items), np.arange(1.0, ITEM_COUNT + 1))
    expected = [sum(reference[row, item] * (item + 1) for item in items) for row in ALL_ROWS]
    assert compute_row_dots(lists, ALL_ROWS, vector).tolist() == expected


@seeded
@given(st.integers(0, 10**6), st.integers(0, 600), st.integers(0, 80), st.floats(0.1, 20))
def test_top_k_equals_a_sorted_prefix(seed, size, count, spread):
    rng = np.random.default_rng(seed)
    values = rng.choice(np.exp(rng.normal(0, spread, 1 + seed % 300).clip(-60, 60)), size)
    hashes, is_allowed = rng.integers(-(2**62), 2**62, size), rng.random(size) < 0.7
    vector = SparseVector(as_ids(range(size)), values)
    order = sorted(range(size), key=lambda i: (-np.float32(values[i]), hashes[i]))
    top = select_top_k(vector, count, hashes, np.packbits(is_allowed, bitorder="little"))
    assert top.ids.tolist() == [i for i in order if is_allowed[i]][:count]

    costs, budget = as_ids(rng.integers(0, 50, size)), int(rng.integers(0, 2000))
    fitting_count = max(1, np.count_nonzero(np.cumsum(costs[order[:count]]) < budget))
    top = select_top_k_within_budget(vector, count, hashes, costs, budget)
    assert top.ids.tolist() == order[:count][:fitting_count]


@seeded
@given(st.lists(st.integers(0, 20).map(float), max_size=30).map(sorted), st.integers(1, 30))
def test_recency_decay_counts_strictly_later_pages(times, count):
    weights = {i: 0.7 ** sum(other > time for other in times) for i, time in enumerate(times)}
    expected = {i: w for i, w in weights.items() if i >= len(times) - count and w > 0.01}
    ids, values = apply_recency_decay(as_ids(range(len(times))), np.array(times), count, 0.7)
    assert ids.tolist() == list(expected) and np.allclose(values, list(expected.values()))


@seeded
@given(st.lists(st.lists(st.integers(-9, 9) | st.integers(-(2**63), 2**63 - 1)), max_size=8))
def test_interner_assigns_ids_as_a_dictionary_does(batches):
    interner, reference = Int64Interner(), {}
    for keys in batches:
        assert [interner.find_id(key) for key in keys] == [reference.get(key, -1) for key in keys]
        expected = [reference.setdefault(key, len(reference)) for key in keys]
        assert interner.get_or_assign_ids(np.array(keys, np.int64)).tolist() == expected
    assert interner.keys[: len(interner)].tolist() == list(reference)


def test_large_tables_can_be_resized_before_they_are_full():
    lists, interner, batch_size, resized_types = PostingLists(), Int64Interner(), 2000, set()
    lists.reserve_rows(100_000)
    for start in range(0, 1_500_000, batch_size):
        slots, keys = interner.slots, np.arange(start, start + batch_size)
        lists.append_items(as_ids(keys**2 % 99_991), as_ids(keys))
        interner.get_or_assign_ids(keys * 3)
        if start > 1.5 * BACKGROUND_RESIZE_THRESHOLD:
            assert interner.slots is slots
        for table in (lists, interner):
            if table.needs_resize:
                commit_resize = table.prepare_resize()
                assert table.needs_resize and lists[0][0] == 0
                commit_resize()
                assert not table.needs_resize
                resized_types.add(type(table))
    assert len(resized_types) == 2
    assert np.array_equal(interner.find_ids(np.arange(1_500_000) * 3), np.arange(1_500_000))
    items = np.concatenate([lists[row] for row in range(100_000)])
    assert np.array_equal(np.sort(items), np.arange(1_500_000))


def test_pool_size_is_bounded_under_churn():
    lists, rows, items = PostingLists(), as_ids(np.arange(1000) % 10), as_ids(range(1000))
    lists.reserve_rows(10)
    sizes = []
    for _ in range(50):
        lists.append_items(rows, items)
        lists.remove_items(rows, items)
        sizes.append(len(lists.items))
    assert sizes[-1] == sizes[5]
