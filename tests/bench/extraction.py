"""Measures the token F1 score of main text extraction on saved articles.

    python tests/bench/extraction.py DIRECTORY

DIRECTORY contains `scrapinghub/` (article-extraction-benchmark: `ground-truth.json`,
`html/*.html.gz`) and `fundus-jp/` (Fundus's test pages: `Name.json`, `Name_DATE.html.gz`). A token
is a word, or one kanji or kana. The result is the mean over pages of the F1 between the extracted
and the expected bag of tokens.
"""

import gzip
import json
import re
import sys
import time
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

from rensou.text.extract import extract_main_text

JAPANESE = "\u3040-\u30ff\u4e00-\u9fff"


def count_tokens(text):
    text = unicodedata.normalize("NFKC", text).lower()
    return Counter(re.findall(rf"[{JAPANESE}]|[^\W{JAPANESE}]+", text))


def compute_f1(actual_text, expected_text):
    actual, expected = count_tokens(actual_text), count_tokens(expected_text)
    return 2 * (actual & expected).total() / (actual.total() + expected.total())


def read_articles(directory):
    """Yield the path and the expected main text of each page."""
    ground_truth = json.loads((directory / "scrapinghub/ground-truth.json").read_bytes())
    for path in sorted(directory.glob("scrapinghub/html/*.gz")):
        yield path, ground_truth[path.name.split(".")[0]]["articleBody"]
    for path in sorted(directory.glob("fundus-jp/*.gz")):
        versions = json.loads(path.with_name(path.name.split("_")[0] + ".json").read_bytes())
        body = list(versions.values())[-1]["body"]
        parts = [
            text
            for section in body["sections"]
            for text in section["headline"] + section["paragraphs"]
        ]
        yield path, "\n".join(body["summary"] + parts)


def main(directory):
    scores, seconds = defaultdict(list), []
    for path, expected_text in read_articles(directory):
        html = gzip.decompress(path.read_bytes()).decode()
        started_at = time.process_time()
        text = extract_main_text(html).text
        seconds.append(time.process_time() - started_at)
        language = "Japanese" if re.search("[ぁ-ん]", expected_text) else "English"
        scores[language].append(compute_f1(text, expected_text))
        print(f"{scores[language][-1]:.3f}  {language:8}  {path.name[:30]}")
    for language, values in scores.items():
        print(f"{language}: F1 {mean(values):.3f} over {len(values)} pages")
    print(f"{1000 * mean(seconds[1:]):.1f} ms of CPU per page")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
