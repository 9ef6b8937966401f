import gzip
import json
import os

import numpy as np
import pytest

from rensou_services.trainer import measures
from rensou_services.trainer.evaluation.offline import fold_events
from rensou_services.trainer.evaluation.splits import split_records
from tests.methods.community import generate_community
from tests.reference.events import NOW, make_bookmark_event, parse_valid_events
from tests.servers.serve import run_rensou


def test_measures_of_a_known_list():
    hits = np.array([False, True, False, True])
    assert measures.compute_ndcg(hits, 3) == pytest.approx(
        (0.63093 + 0.43068) / (1 + 0.63093 + 0.5), 1e-4
    )
    assert (measures.compute_recall(hits, 4), measures.compute_precision(hits, 4)) == (0.5, 0.2)
    assert measures.compute_average_precision(hits, 4) == (1 / 2 + 2 / 4) / 4


def test_each_split_holds_out_the_latest_fifth_with_its_text():
    events = parse_valid_events(
        [
            make_bookmark_event(user, f"https://a.example/{n}", title=f"{user}{n}", time=start + n)
            for user, start in (("early", 1), ("late", 100))
            for n in range(5)
        ]
    )
    for name, held_out in (("user", {"early4", "late4"}), ("time", {"late3", "late4"})):
        kept = split_records(name, fold_events(events), events, NOW).kept
        titles = {event.title for event in events} - held_out
        assert {record.title for record in kept["cluster-stats"]} == titles
        assert {record.raw for record in kept["usermodel"]} == titles


def test_the_command_measures_every_method(tmp_path):
    log, plot = tmp_path / "log.jsonl.gz", tmp_path / "curves.png"
    log.write_bytes(gzip.compress("\n".join(map(json.dumps, generate_community(60))).encode()))
    result = run_rensou(
        os.environ, "evaluate", log, "--json", "--paper", "--queries", 30, "--plot", plot
    )
    results = {
        (r["split"], r["kind"], r["method"]): r for r in json.loads(result.stdout)["results"]
    }
    assert len(results) == (1 + 2 * 2) * 9 + 3 and next(iter(results))[0] == "stream"
    blend, popular = (results["user", "tag", method]["ndcg"] for method in ("blend", "popular"))
    assert blend["high"] > blend["mean"] > blend["low"] > popular["high"]
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_a_bad_line_is_named(tmp_path):
    (log := tmp_path / "log.jsonl").write_text(
        '\n{"type": "view", "user": "a", "url": "nowhere"}\n'
    )
    result = run_rensou(os.environ, "evaluate", log)
    assert result.returncode == 1 and f"{log}:2: url: not an absolute URL" in result.stderr
