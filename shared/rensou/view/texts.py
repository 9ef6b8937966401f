"""Which text represents a page: for everyone, and for each user who sent their own."""

from collections import Counter, defaultdict
from collections.abc import Callable

import msgspec
import numpy as np

from rensou.kernels.arrays import EMPTY_IDS, Ids, as_ids, ensure_capacity
from rensou.kernels.interning import StringInterner
from rensou.redaction import may_contain_credential, redact_title
from rensou.store.records import TextPart, TextRecord, TextSource
from rensou.text.sentences import tokenize_sentences
from rensou.titles import normalize_title
from rensou.view.corpus import Corpus, Document

EVERYONE = -1


class Text(msgspec.Struct, gc=False):
    time: float
    private: bool | None
    tokens: Ids
    raw: str | None
    arrival: int
    words_hash: int
    is_shareable: bool | None = None
    """Cached until the sender's bookmark changes."""


_SenderTexts = dict[tuple[TextSource, TextPart], Text]
_TitleAndBody = tuple[Ids, Ids]


class Texts:
    """Everyone gets the text of the `page` event, or else the one that most public savers sent.

    A user gets the latest text that they sent themselves. Titles and bodies are chosen separately.
    """

    def __init__(
        self,
        users: StringInterner,
        is_shareable: Callable[[int, int, float, bool | None], bool],
        key_sentence_count: int,
    ) -> None:
        self.corpus = Corpus(key_sentence_count)
        self.public_rows = EMPTY_IDS
        """For each page, the row of its public document in `corpus`, or -1."""
        self.word_count = 0
        """The total length of all stored texts."""
        self.removed_word_count = 0
        """The total length of all texts that have been replaced or removed."""
        self._personal_rows: dict[int, dict[int, int]] = defaultdict(dict)
        self._texts_by_page: dict[int, dict[int, _SenderTexts]] = {}
        self._pages_by_user: dict[int, set[int]] = defaultdict(set)
        self._stale_users_by_page: dict[int, set[int]] = defaultdict(set)
        self._users, self._check_shareable = users, is_shareable

    def reserve_rows(self, page_count: int) -> None:
        self.public_rows = ensure_capacity(self.public_rows, page_count, -1)

    def get_document_rows(self, user: int, pages: Ids) -> Ids:
        """Return, for each page, the row of the user's own document or the public one, or -1."""
        rows = self.public_rows.take(pages)
        if personal_rows := self._personal_rows.get(user):
            rows = as_ids(list(map(personal_rows.get, pages.tolist(), rows.tolist(), strict=True)))
        return rows

    def get_title_text(self, user: int, page: int, source: TextSource) -> Text | None:
        """Return the title that `user` sent, which may have been extracted from HTML."""
        senders = self._texts_by_page.get(page)
        return senders[user].get((source, TextPart.TITLE)) if senders and user in senders else None

    def count_used_forms(self) -> int:
        """Return how many surface forms occur in a stored text. This reads every text."""
        is_used = np.zeros(len(self.corpus.vocabulary.surface_forms), np.bool_)
        for senders in self._texts_by_page.values():
            for texts in senders.values():
                for text in texts.values():
                    is_used[text.tokens] = True
        return int(np.count_nonzero(is_used))

    def set_text(self, user: int, page: int, record: TextRecord) -> None:
        key = record.source, record.part
        words = _redact_words(record) if record.raw else record.words
        senders = self._texts_by_page.get(page)
        if old := senders[user].pop(key, None) if senders and user in senders else None:
            self._count_removal(old)
        if words:
            tokens = self.corpus.vocabulary.encode_tokens(words)
            self._texts_by_page.setdefault(page, {}).setdefault(user, {})[key] = Text(
                record.time, record.private, tokens, record.raw, record.arrival, hash(words)
            )
            self._pages_by_user[user].add(page)
            self.word_count += len(tokens)
        if old or words:
            self._stale_users_by_page[page].add(user)

    def erase_user(self, user: int) -> None:
        for page in self._pages_by_user.pop(user, ()):
            for text in self._texts_by_page[page].pop(user).values():
                self._count_removal(text)
            self._stale_users_by_page[page].add(user)

    def _count_removal(self, text: Text) -> None:
        self.word_count -= len(text.tokens)
        self.removed_word_count += len(text.tokens)

    def invalidate_sharing(self, users: Ids, pages: Ids) -> None:
        """Note that these bookmarks changed, so their texts may be shared differently."""
        if self._texts_by_page:
            for user, page in zip(users.tolist(), pages.tolist(), strict=True):
                if user in self._texts_by_page.get(page, ()):
                    self._stale_users_by_page[page].add(user)
                    for text in self._texts_by_page[page][user].values():
                        text.is_shareable = None

    def update_documents(self) -> None:
        """Apply to the corpus every change that was made since the last call."""
        old_rows: list[int] = []
        new_documents: list[tuple[int, Document]] = []

        def replace_document(user: int, page: int, parts: _TitleAndBody | None) -> None:
            if user == EVERYONE:
                row, self.public_rows[page] = int(self.public_rows[page]), -1
            else:
                row = self._personal_rows[user].pop(page, -1)
            if row >= 0:
                old_rows.append(row)
            if parts and any(map(len, parts)):
                new_documents.append((user, Document(page, user == EVERYONE, parts)))

        for page, users in self._stale_users_by_page.items():
            senders = self._texts_by_page[page]
            title, body = (self._choose_public_text(page, part) for part in TextPart)
            public = title.tokens if title else EMPTY_IDS, body.tokens if body else EMPTY_IDS
            if not self._has_parts(int(self.public_rows[page]), public):
                replace_document(EVERYONE, page, public)
                users.update(senders)
            for user in users - {EVERYONE}:
                parts = _choose_personal_parts(senders.get(user, {}), public)
                row = self._personal_rows[user].get(page, -1)
                if parts is None or not self._has_parts(row, parts):
                    replace_document(user, page, parts)
        self._stale_users_by_page.clear()
        if old_rows or new_documents:
            rows = self.corpus.replace_documents(old_rows, [pair[1] for pair in new_documents])
            for (user, document), row in zip(new_documents, rows, strict=True):
                if user == EVERYONE:
                    self.public_rows[document.page] = row
                else:
                    self._personal_rows[user][document.page] = row

    def _has_parts(self, row: int, parts: _TitleAndBody) -> bool:
        document = self.corpus.documents[row] if row >= 0 else None
        return _are_equal(document.parts if document else (EMPTY_IDS, EMPTY_IDS), parts)

    def _choose_public_text(self, page: int, part: TextPart) -> Text | None:
        """Return the text with most votes, and on a tie the first to arrive, as `Votes` does."""
        senders, key = self._texts_by_page[page], (TextSource.BOOKMARK, part)
        if listed_text := senders.get(EVERYONE, {}).get((TextSource.PAGE, part)):
            return listed_text
        texts = [(user, text) for user, own in senders.items() if (text := own.get(key))]
        if len({text.words_hash for _, text in texts}) <= 1:
            return next((t for user, t in texts if self._is_shareable(user, page, t)), None)
        votes = [(user, text) for user, text in texts if self._is_shareable(user, page, text)]
        counts, names = Counter(text.words_hash for _, text in votes), self._users.names

        def get_sort_key(vote: tuple[int, Text]) -> tuple[int, int, float, str]:
            user, text = vote
            time = 0 if text.arrival else text.time
            return -counts[text.words_hash], text.arrival, time, names[user]

        return min(votes, key=get_sort_key)[1] if votes else None

    def _is_shareable(self, user: int, page: int, text: Text) -> bool:
        if text.is_shareable is None:
            text.is_shareable = self._check_shareable(user, page, text.time, text.private)
        return text.is_shareable


def _redact_words(title: TextRecord) -> str:
    """Return the words of `title`, without any that come from a credential in a URL."""
    raw = title.raw or ""
    if may_contain_credential(raw) and (redacted := redact_title(raw)) != normalize_title(raw):
        return "\n".join(map(" ".join, tokenize_sentences(redacted)))
    return title.words


def _choose_personal_parts(texts: _SenderTexts, public: _TitleAndBody) -> _TitleAndBody | None:
    """Return one sender's title and body, or `None` if they equal the public document."""

    def choose_part(part: TextPart) -> Ids:
        candidates = [text for source in TextSource if (text := texts.get((source, part)))]
        return max(candidates, key=lambda text: text.time).tokens if candidates else public[part]

    parts = choose_part(TextPart.TITLE), choose_part(TextPart.BODY)
    return None if _are_equal(parts, public) else parts


def _are_equal(first: tuple[Ids, ...], second: tuple[Ids, ...]) -> bool:
    return all(a is b or np.array_equal(a, b) for a, b in zip(first, second, strict=True))
