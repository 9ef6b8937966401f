"""Words as they were written (surface forms), and the stems under which they are counted."""

import numpy as np

from rensou.kernels.arrays import Ids, ensure_capacity
from rensou.kernels.interning import StringInterner
from rensou.kernels.jit import kernel
from rensou.methods.wordgraph import END
from rensou.text.stems import stem_word


class Vocabulary:
    """A token is the id of a surface form, and a word is the id of a stem. Both have `END`."""

    def __init__(self) -> None:
        self.surface_forms, self.stems = StringInterner(), StringInterner()
        self.surface_forms["\n"], self.stems["\n"] = END, END
        self.surface_forms.names, self.stems.names = ["\n"], ["\n"]
        self._word_by_token: Ids = np.array([END], np.int32)
        self._stemmed_count = 1

    def encode_tokens(self, lines: str) -> Ids:
        """Return the tokens of a stored text, with `END` after each sentence."""
        forms = (lines + "\n").replace("\n", " \n ").split(" ")[:-1]
        return self.surface_forms.get_or_assign_ids(forms)

    def stem_tokens(self, tokens: Ids) -> Ids:
        start, end = self._stemmed_count, len(self.surface_forms)
        if start < end:
            self._word_by_token = ensure_capacity(self._word_by_token, end)
            # A surface form that is its own stem shares the string object.
            stems = (f if (s := stem_word(f)) == f else s for f in self.surface_forms.names[start:])
            self._word_by_token[start:end] = self.stems.get_or_assign_ids(stems)
            self.stems.update_hashes()
            self._stemmed_count = end
        return self._word_by_token[tokens]

    def get_frequent_forms(self, words: Ids, tokens: Ids) -> list[str]:
        """Return each word's most frequent surface form among `tokens`, which must contain it."""
        matches = tokens[np.isin(self._word_by_token[tokens], words)]
        distinct, counts = np.unique(matches, return_counts=True)
        forms = [self.surface_forms.names[token] for token in distinct.tolist()]
        ranked = sorted(zip(-counts, forms, self._word_by_token[distinct].tolist(), strict=True))
        form_by_word = {word: form for _, form, word in reversed(ranked)}
        return [form_by_word[word] for word in words.tolist()]

    def get_first_forms(self, words: Ids, title: Ids, body: Ids) -> list[str]:
        """Return each word's first surface form in a document, which must contain it."""
        tokens = _find_first_tokens(self._word_by_token, words, title, body)
        return [self.surface_forms.names[token] for token in tokens.tolist()]


@kernel
def _find_first_tokens(word_by_token: Ids, words: Ids, title: Ids, body: Ids) -> Ids:
    tokens = np.empty(len(words), np.int32)
    for i in range(len(words)):
        for index in range(len(title) + len(body)):
            tokens[i] = title[index] if index < len(title) else body[index - len(title)]
            if word_by_token[tokens[i]] == words[i]:
                break
    return tokens
