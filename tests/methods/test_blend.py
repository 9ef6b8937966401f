"""The contract of every signal, the model's formulas, and tuning."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from rensou.kernels.arrays import as_ids
from rensou.kernels.scratch import get_scratch_buffers
from rensou.ranking.eligibility import build_eligibility_mask, get_documents
from rensou.ranking.features import CONTEXT_COUNT, FORM_COUNT, transform_signals
from rensou.ranking.model import FEATURE_NAMES, PRIOR_MODEL, RankingModel
from rensou.ranking.pipeline import compute_features, retrieve_candidates
from rensou.ranking.query import Query
from rensou.ranking.signals import SIGNALS
from rensou.ranking.signals.base import Candidates
from rensou_services.trainer import fitting
from rensou_services.trainer.holdout import build_examples
from tests.methods.community import generate_community, get_topic
from tests.reference.events import NOW, build_test_view, make_page_event, make_view_event
from tests.servers.process import wait_until
from tests.servers.serve import Serve

EVENTS = generate_community()


@pytest.fixture(scope="module")
def view():
    sessions = [
        make_view_event(f"r{reader}", event["url"], time=time)
        for reader in range(5)
        for time, event in enumerate(EVENTS[: 12 + reader])
    ]
    new_page = make_page_event("https://new.example/", text=EVENTS[0]["text"], time=NOW - 60)
    url = new_page["url"]
    sessions += [make_view_event(f"r{i}", url, time=NOW - 30) for i in range(1, 4)]
    return build_test_view(
        [*EVENTS, *sessions, new_page, make_view_event("u0", EVENTS[3]["url"], time=99)]
    )


def compute_signal_values(query, pages=None):
    groups, candidates = retrieve_candidates(query, build_eligibility_mask(query))
    if pages is not None:
        candidates = Candidates(pages, get_documents(query, pages))
    return groups, compute_features(query, groups, candidates)


def test_every_signal_keeps_the_contract(view):
    pages, positive_signals = as_ids(range(len(view.pages))), set()
    tag = next(e["tags"][0] for e in EVENTS if e.get("user") == "u0" and e["type"] == "bookmark")
    cases = [("u0", None), ("u0", tag), ("r0", None), ("u0", "none"), (None, tag), ("who", None)]
    for query in (Query.for_user(view, *case) for case in cases):
        retrieved = compute_signal_values(query)[1].pages
        assert not set(retrieved) & set(query.history.pages)
        assert view.catalog.is_public[retrieved].all()
        groups, signal_values = compute_signal_values(query, pages)
        for signal, values in zip(SIGNALS, signal_values.values, strict=True):
            assert np.isfinite(values).all() and values.min() >= 0, signal.name
            if len(sample := pages[values > 0][:5]):
                positive_signals.add(signal)
                [group] = [group for group in groups.values() if signal in group.signals]
                candidates = Candidates(sample, get_documents(query, sample))
                for data in (
                    group.collect_reason_data(signal.name, candidates) if signal.family else ()
                ):
                    assert group.format_reason(signal.name, data) or signal.family == "freshness"
        assert not get_scratch_buffers().sums.any() and not get_scratch_buffers().indexes.any()
    assert positive_signals == set(SIGNALS)


def test_signal_in_the_manual_runs_and_explains_itself(view):
    manual = (Path(__file__).parents[2] / "docs/contributing.md").read_text()
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], namespace)
    query = Query.for_user(view, "u0")
    group = namespace["SiteSizeSignals"](query)
    candidates = retrieve_candidates(query, build_eligibility_mask(query))[1]
    [values] = group.compute_features(candidates)
    assert set(values.tolist()) == {1 / 96, 1}
    data = group.collect_reason_data("small_site", candidates)[values.argmin()]
    assert re.fullmatch(
        r"one of 96 pages on site\d\.example", group.format_reason("small_site", data)
    )


def test_empty_view_has_no_candidates():
    assert not len(
        compute_signal_values(Query.for_user(build_test_view([]), "who", "tag"))[1].pages
    )


@pytest.mark.parametrize("kind", ["feed", "tag"])
def test_held_out_pages_have_the_signal_values_of_unsaved_pages(kind):
    events = [event for event in EVENTS if event["type"] != "view"]
    full_view = build_test_view(events)
    training_query, _ = build_examples(full_view, full_view.users["u5"], 0, kind)[0]
    held_out = training_query.held_out_pages
    urls = {url for url, _ in full_view.get_urls_and_titles(held_out)}
    reduced_view = build_test_view(
        [e for e in events if e.get("user") != "u5" or e["url"] not in urls]
    )
    values = [
        compute_signal_values(query, query.view.pages.find_ids(full_view.pages.keys[held_out]))[
            1
        ].values
        for query in (training_query, Query.for_user(reduced_view, "u5", training_query.tag))
    ]
    assert values[0].any()
    for signal, in_training, after_removal in zip(SIGNALS, *values, strict=True):
        # A tag's frequency among all users still counts the held-out pages.
        assert in_training == pytest.approx(after_removal, rel=0.02), signal.name


def compute_reference_logits(weights, bias, outputs, features):
    sums = features @ weights
    return sums[..., 0] + np.maximum(sums[..., 1:] + bias, 0) @ outputs


def test_model_equals_its_formulas(view):
    signal_values, rng = (
        compute_signal_values(Query.for_user(view, "u0"))[1],
        np.random.default_rng(1),
    )
    features, values = transform_signals(signal_values), signal_values.values
    dense = features.to_dense(as_ids(range(values.shape[1])))
    shares = values / np.maximum(values.max(axis=1, keepdims=True), 1e-30)
    absolute = np.log1p(values / [[signal.unit] for signal in SIGNALS]) / 3
    forms = np.stack([shares, np.log1p(30 * shares) / np.log(31), absolute], axis=1)
    assert dense.T[:-CONTEXT_COUNT] == pytest.approx(np.concatenate(forms), abs=1e-5)

    shapes = (len(FEATURE_NAMES), 5), 4, 4
    parameters = [rng.normal(0, 0.3, shape).astype(np.float32) for shape in shapes]
    model, logits = RankingModel(*parameters), compute_reference_logits(*parameters, dense)
    assert model.compute_logits(features) == pytest.approx(logits, abs=1e-4)
    contributions = model.compute_contributions(features, as_ids([4, 1])).T
    assert len(contributions) > 10
    for signal, actual in zip(features.signals, contributions, strict=True):
        without_signal = dense * (np.arange(len(FEATURE_NAMES)) // FORM_COUNT != signal)
        expected = logits - compute_reference_logits(*parameters, without_signal)
        assert actual == pytest.approx(expected[[4, 1]], abs=1e-4)


def test_loss_and_gradient_equal_their_definitions():
    rng, targets = np.random.default_rng(0), np.eye(70, 9) / 9
    data = fitting.TrainingSet(rng.normal(size=(70, 9, 5)), rng.random((70, 9)), targets)
    parameters = rng.normal(0, 0.3, 5 * 33 + 64)

    def compute_reference_loss(parameters):
        logits = compute_reference_logits(*fitting.unpack_parameters(parameters), data.features)
        weighted = np.exp(logits + data.log_weights)
        return -(targets * np.log(weighted / weighted.sum(axis=1, keepdims=True))).sum()

    loss, gradient = fitting.compute_loss(parameters, data)
    steps = np.eye(len(parameters)) * 1e-6
    differences = [
        compute_reference_loss(parameters + s) - compute_reference_loss(parameters - s)
        for s in steps
    ]
    assert loss == pytest.approx(compute_reference_loss(parameters))
    assert gradient == pytest.approx(np.array(differences) / 2e-6, abs=1e-5)


def test_stored_model_loads_after_signals_change():
    stored = PRIOR_MODEL.serialize()
    stored.inputs["retired.0"], stored.inputs["clusters.0"] = [9.0], [7.0]
    del stored.inputs["text.0"]
    difference = RankingModel.deserialize(stored).input_weights - PRIOR_MODEL.input_weights
    assert difference.nonzero()[0].tolist() == [0]


def test_tuning_starts_automatically_and_reaches_every_replica():
    with Serve("--workers", "2") as server:
        server.client.send(EVENTS, wait=True)
        wait_until(lambda: server.get_json("/v1/blend")["version"], "tuning", timeout=200)
        fit = server.get_json("/v1/blend")["kinds"]["feed"]["fit"]
        assert fit["adopted"] and fit["after"] > fit["before"]

        second_result = json.loads(server.run("tune", "--json").stdout)
        assert not second_result["fits"]["feed"]["adopted"]
        responses = [
            server.http.get("/v1/blend", headers={"Connection": "close"}) for _ in range(20)
        ]
        assert {response.json()["version"] for response in responses} == {second_result["version"]}

        tag = server.client.tags("u7").items[0].tag
        before_restart = server.client.recommend("u7", tag)
        assert {get_topic(item.url) for item in before_restart.items} == {int(tag[3])}
        server.stop()
        server.start()
        assert server.client.recommend("u7", tag) == before_restart
