"""Word graphs: Fukui, Sato, Oyama and Kurihara, "Generation of User Model for Information
Recommendation considering Keyword Association in the Web Browsing History".

A text is an array of word ids in which `END` closes each sentence. A page's graph is stored as its
key sentences, each a complete graph: its distinct words, with how often each occurs in it. That
takes a tenth of the memory of the edges, and `traverse_graphs` expands it.
"""

import numpy as np

from rensou.kernels.arrays import (
    PREFILTER_SIZE,
    Float32Array,
    Float64Array,
    Ids,
    Int32Array,
    Matrix,
)
from rensou.kernels.jit import jitable, kernel

END = 0


@jitable
def compute_tfidf(
    count: float, page_length: int, page_count: int, document_frequency: int
) -> float:
    """Equation (1). A word that is in no counted page is treated as being in one."""
    idf: float = np.log((page_count or 1) / (document_frequency or 1))
    return count / page_length * idf


@jitable
def score_sentences(
    text: Ids, word_counts: Float64Array, page_count: int, document_frequencies: Int32Array
) -> Float64Array:
    """Equation (2): the sum of each sentence's TF-IDF. `word_counts[w]` counts `w` in `text`."""
    sentence_count = 0
    for word in text:
        sentence_count += word == END
    scores, sentence, score = np.empty(sentence_count, np.float64), 0, 0.0
    for word in text:
        if word == END:
            scores[sentence], sentence, score = score, sentence + 1, 0.0
        else:
            length = len(text) - sentence_count
            score += compute_tfidf(
                word_counts[word], length, page_count, document_frequencies[word]
            )
    return scores


@jitable
def mark_key_sentences(scores: Float64Array, count: int) -> None:
    """Set the `count` highest `scores` to -1. The earlier sentence wins a tie."""
    for _ in range(count if count < len(scores) else len(scores)):
        best = 0
        for sentence in range(len(scores)):
            if np.float32(scores[sentence]) > np.float32(scores[best]):
                best = sentence
        scores[best] = -1


@jitable
def write_key_sentences(text: Ids, marks: Float64Array, words: Ids, repeats: Float64Array) -> int:
    """Write the sentences with negative `marks` to `words` and `repeats`. Return their length."""
    length = sentence_start = sentence = 0
    for word in text:
        if marks[sentence] < 0:
            index = sentence_start
            while index < length and words[index] != word:
                index += 1
            if index == length:
                words[index], repeats[index] = word, 0
                length += 1
            repeats[index] += 1
        if word == END:
            sentence_start, sentence = length, sentence + 1
    return length


@jitable
def compute_graph_norm(words: Ids, repeats: Float64Array, zeros: Float64Array) -> float:
    """Return `√tr(A·A)` of a page's graph without building it. `zeros` is a scratch buffer.

    With `S` the sentences' incidence matrix, the edges are the off-diagonal part of `SᵀS`, and
    the squares of `SᵀS` sum to those of `SSᵀ`: the sizes of the sentences' intersections.
    """
    total, start = 0.0, 0
    for end in range(len(words)):
        if words[end] == END:
            for index in range(start, end):
                zeros[words[index]] = 1
            overlap = 0.0
            for word in words:
                if word == END:
                    total, overlap = total + overlap * overlap, 0.0
                else:
                    overlap += zeros[word]
            for index in range(start, end):
                zeros[words[index]] = 0
            start = end + 1
    # Replace that diagonal, which counts sentences, with the node weights, which count repeats.
    for sign in (-1.0, 1.0):
        for index in range(len(words)):
            if words[index] != END:
                zeros[words[index]] += repeats[index] if sign > 0 else 1.0
        for word in words:
            total += sign * zeros[word] * zeros[word]
            zeros[word] = 0
    norm: float = np.sqrt(total)
    return norm


@kernel
def build_page_graphs(
    texts: Ids,
    ends: Int32Array,
    page_count: int,
    document_frequencies: Int32Array,
    key_sentence_count: int,
    zeros: Float64Array,
) -> tuple[Ids, Float64Array, Int32Array, Float64Array]:
    """Steps 1 to 3 for the concatenated `texts`, of which text `i` ends at `ends[i]`.

    Return the concatenated words and repeats of the key sentences, and each page's length and norm.
    """
    words, repeats = np.empty(len(texts), np.int32), np.empty(len(texts), np.float64)
    lengths, norms = np.empty(len(ends), np.int32), np.empty(len(ends), np.float64)
    start = size = 0
    for page in range(len(ends)):
        text = texts[start : ends[page]]
        for word in text:
            zeros[word] += 1
        marks = score_sentences(text, zeros, page_count, document_frequencies)
        for word in text:
            zeros[word] = 0
        mark_key_sentences(marks, key_sentence_count)
        end = size + write_key_sentences(text, marks, words[size:], repeats[size:])
        norms[page] = compute_graph_norm(words[size:end], repeats[size:end], zeros)
        lengths[page], start, size = end - size, ends[page], end
    return words[:size], repeats[:size], lengths, norms


@kernel
def traverse_graphs(
    matrix: Matrix,
    nodes: Ids,
    starts: Int32Array,
    lengths: Int32Array,
    words: Ids,
    repeats: Float32Array,
    rows: Ids,
    zeros: Int32Array,
    accumulate: bool,
) -> Float64Array:
    """Traverse the graphs `words[starts[row]:][:lengths[row]]`, restricted to the words `nodes`.

    With `accumulate`, step 4: add them to `matrix`. Without, return for each row the numerator of
    step 5, `Σ(i ≤ j) matrix[i, j] · graph[i, j]`. Row -1 is empty.
    """
    prefilter = np.zeros(PREFILTER_SIZE, np.bool_)
    prefilter[END] = True
    for node in range(len(nodes)):
        zeros[nodes[node]], prefilter[nodes[node] & PREFILTER_SIZE - 1] = node + 1, True
    products, size = np.empty(len(rows), np.float64), 1
    for row in rows:
        if row >= 0 and lengths[row] >= size:
            size = lengths[row] + 1
    hit_nodes, hit_indexes = np.empty(size, np.int32), np.empty(size, np.int32)
    sentence_starts = np.empty(size, np.int32)
    for page in range(len(rows)):
        start, length = (starts[rows[page]], lengths[rows[page]]) if rows[page] >= 0 else (0, 0)
        # Two branch-free passes collect the words that are nodes, and their sentences' first hits.
        passed_count = hit_count = sentence_start = 0
        for index in range(np.uint32(start), np.uint32(start + length)):
            hit_indexes[np.uint64(passed_count)] = index
            passed_count += prefilter[np.uint32(words[index] & PREFILTER_SIZE - 1)]
        for passed in range(passed_count):
            word = np.uint32(words[np.uint32(hit_indexes[passed])])
            hit_nodes[hit_count], hit_indexes[hit_count] = zeros[word] - 1, hit_indexes[passed]
            sentence_starts[hit_count] = sentence_start
            hit_count += zeros[word] > 0
            sentence_start = hit_count if word == END else sentence_start
        product = 0.0
        for hit in range(hit_count):
            i, repeat_count = hit_nodes[hit], repeats[hit_indexes[hit]]
            if accumulate:
                matrix[i, i] += repeat_count
                for other in range(sentence_starts[hit], hit):
                    matrix[i, hit_nodes[other]] += 1
                    matrix[hit_nodes[other], i] += 1
            else:
                product += matrix[i, i] * repeat_count
                for other in range(sentence_starts[hit], hit):
                    product += matrix[i, hit_nodes[other]]
        products[page] = product
    for word in nodes:
        zeros[word] = 0
    return products


def compute_similarity(
    products: Float64Array, user_matrix: Matrix, page_norms: Float64Array
) -> Float64Array:
    """Step 5. The sum covers one triangle and the norms cover both. An empty graph scores 0."""
    user_norm = np.sqrt(np.einsum("ij,ij->i", user_matrix, user_matrix).sum(dtype=np.float64))
    similarities: Float64Array = products / np.maximum(user_norm * page_norms, 1e-300)
    return similarities


def build_model_a(graph: Matrix) -> Matrix:
    """Return the node weights alone: the diagonal of `graph`."""
    return np.diag(np.diag(graph))


def build_model_c(graph: Matrix, beta: float) -> Matrix:
    """Return the diffusion kernel `exp(−βL) / tr(exp(−βL))`, with `β` over the mean degree."""
    from scipy.linalg import expm
    from scipy.sparse.csgraph import laplacian

    if not len(graph):
        return graph.copy()
    graph_laplacian, degrees = laplacian(graph.astype(np.float64), return_diag=True)
    heat = expm(-beta / (degrees.mean() or 1.0) * graph_laplacian)
    diffused: Matrix = (heat / np.trace(heat)).astype(np.float32)
    # Anything smaller is rounding error.
    diffused[diffused <= 1e-12] = 0
    return diffused
