"""The second paper in dense matrices, written for clarity alone. A page is a list of sentences."""

import math
from collections import Counter
from itertools import combinations

import numpy as np


def build_page_graph(page, collection, words, key_sentences):
    counts = Counter(word for sentence in page for word in sentence)

    def compute_tfidf(word):
        frequency = sum(any(word in sentence for sentence in other) for other in collection)
        return counts[word] / counts.total() * math.log(max(len(collection), 1) / max(frequency, 1))

    ranked = sorted(page, key=lambda sentence: -np.float32(sum(map(compute_tfidf, sentence))))
    graph = np.zeros((len(words), len(words)))
    for sentence in ranked[:key_sentences]:
        indexes = [words.index(word) for word in sentence]
        for i in indexes:
            graph[i, i] += 1
        for i, j in combinations(set(indexes), 2):
            graph[i, j] += 1
            graph[j, i] += 1
    return graph


def compute_similarity(a, b):
    norms = math.sqrt(np.trace(a @ a)) * math.sqrt(np.trace(b @ b))
    return np.triu(a * b).sum() / norms if norms else 0.0


def format_text(page):
    return " ".join(f"{' '.join(sentence).capitalize()}." for sentence in page)
