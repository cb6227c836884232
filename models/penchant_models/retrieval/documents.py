"""What an item says about itself, in a form that no version's training has a part in: terms, and an embedding."""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from penchant_models.data import Description, Features, Indices, Longs
from penchant_models.data.features import is_number, labels_of
from penchant_models.kernels.text import GAP, IGNORED, LABEL, LETTER, NAME, PROSE, UNSPACED, Fields, tokenise

READ = 20_000  # characters of a text; the rest is not read
AT_ONCE = 2000  # documents in one call of the kernel: more takes more memory
# A word of a title counts 1. So that no kind of field drowns the others, the longer ones share a fixed total.
PROSE_CHARACTERS = 120  # a longer text counts as much as one of this length
LABEL_COUNT, LABELS_COUNT = 6.0, 24.0  # of one label, and of all an item's
LABEL_WORDS = 0.2  # what the words of a label count for beside the whole
LONGEST_LABEL = 80  # characters; a longer value of a feature is prose
_MARKUP = re.compile(r"(?is)<(script|style)\b.*?(?:</\1|\Z)[^<>]*>?|<!--.*?(?:-->|\Z)|<[/!?]?[a-z][^<>]*>")
_NO_CHARACTER = re.compile(r"&#\d{9,}")  # on the longest of these, `html.unescape` raises an error
_ADDRESS = re.compile(r"(?<![A-Za-z0-9])(?:https?://|data:\w+/)[!-~]*")
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han.
_UNSPACED = (0x0E00, 0x109F), (0x1780, 0x17FF), (0x3005, 0x30FF), (0x3400, 0x9FFF), (0xF900, 0xFAFF)
# Accents, the vowel points of Hebrew and Arabic, and the marks that choose a glyph.
_OPTIONAL = (0x0300, 0x036F), (0x0591, 0x05C7), (0x064B, 0x065F), (0xFE00, 0xFE0F)


class Document(NamedTuple):
    terms: bytes = b""  # entries of `kernels.text`
    embedding: bytes = b""  # a unit vector of float16


@dataclass(frozen=True)
class Documents:
    """Document d has the terms `starts[d]:starts[d + 1]`, and a row of zeros if it has no embedding."""

    starts: Longs
    terms: Indices
    embeddings: NDArray[np.float16]

    @classmethod
    def of(cls, documents: Sequence[Document]) -> Self:
        lengths = {len(document.embedding) for document in documents} - {0}
        if len(lengths) > 1:
            raise ValueError(f"embeddings must have one length, not {min(lengths) // 2} and {max(lengths) // 2}")
        none = bytes(max(lengths, default=0))
        embeddings = np.frombuffer(b"".join(document.embedding or none for document in documents), np.float16)
        return cls(
            np.cumsum([0, *(len(document.terms) // 4 for document in documents)]),
            np.frombuffer(b"".join(document.terms for document in documents), np.int32),
            embeddings.reshape(len(documents), len(none) // 2),
        )

    @classmethod
    def blank(cls, count: int) -> Self:
        return cls(np.zeros(count + 1, np.int64), np.empty(0, np.int32), np.empty((count, 0), np.float16))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, at: int) -> Document:
        embedding = self.embeddings[at].tobytes()
        terms = self.terms[self.starts[at] : self.starts[at + 1]].tobytes()
        return Document(terms, embedding if embedding.strip(b"\0") else b"")


def documents(features: Sequence[Features], descriptions: Sequence[Description] = ()) -> list[Document]:
    """One for each item. There is a description for each, or for none."""
    items = list(zip(features, descriptions or [Description()] * len(features), strict=True))
    return [document for start in range(0, len(items), AT_ONCE) for document in _read(items[start : start + AT_ONCE])]


def _read(items: Sequence[tuple[Features, Description]]) -> list[Document]:
    fields, firsts = list[tuple[str, int, float]](), [0]
    for item in items:
        fields += _fields(*item)
        firsts.append(len(fields))
    folded = [unicodedata.normalize("NFKD", text)[:READ].casefold() for text, _, _ in fields]
    starts, entries = tokenise(
        Fields(
            np.array(firsts),
            np.cumsum([0, *map(len, folded)]),
            np.array([kind for _, kind, _ in fields], np.int64),
            np.array([count for _, _, count in fields], np.float32),
            np.frombuffer("".join(folded).encode("utf-32-le", "replace"), np.int32),
        ),
        _classes(),
    )
    spans = zip(pairwise(starts.tolist()), items, strict=True)
    return [Document(entries[start:end].tobytes(), _unit(own.embedding)) for (start, end), (_, own) in spans]


def _fields(features: Features, description: Description) -> Iterator[tuple[str, int, float]]:
    """Texts, with their kinds and what their terms count for."""
    if description.title:
        yield _plain(description.title), NAME, 1.0
    prose, labels, numbers = [description.text] if description.text else [], [], []
    for name in sorted(features):
        if is_number(value := features[name]):
            numbers.append((name, f"{value:.5e}"))
        for label in labels_of(value):
            if len(label) > LONGEST_LABEL:
                prose.append(label)
            elif not _ADDRESS.match(label):
                labels.append((name, label, isinstance(value, bool)))
    count = min(LABEL_COUNT, LABELS_COUNT / (len(labels) + len(numbers) or 1))
    for name, label, is_flag in labels:
        yield f"{name}={label}", LABEL, count
        if not is_flag:
            yield label, PROSE, count * LABEL_WORDS / (label.count(" ") + 1)
    for name, number in numbers:  # near numbers share their first digit, and nearer ones two or three
        digits, _, power = number.partition("e")
        yield from ((f"{name}={digits[:end]}e{power}", LABEL, count / 3) for end in (-6, -4, -3))
    if text := " ".join(map(_plain, prose))[:READ]:
        yield text, PROSE, min(PROSE_CHARACTERS / len(text), 1)


def _plain(text: str) -> str:
    """Without HTML and web addresses. Some feeds escape all of their HTML, which then has no tag of its own."""
    if "<" not in text and "&lt;/" in text:
        text = _unescaped(text)
    if "<" in text:
        text = " ".join(_MARKUP.sub(" ", text).split())
    text = _unescaped(text)
    return (_ADDRESS.sub(" ", text) if ":" in text else text)[:READ]


def _unescaped(text: str) -> str:
    return html.unescape(_NO_CHARACTER.sub(" ", text)) if "&" in text else text


def _unit(embedding: ArrayLike | None) -> bytes:
    if embedding is None:
        return b""
    vector = np.asarray(embedding, np.float64)
    if vector.ndim != 1 or not np.isfinite(vector).all():
        raise ValueError("an embedding must be a list of finite numbers")
    if not vector.any():
        return b""
    vector = vector / np.abs(vector).max()  # whose squares can neither overflow nor all vanish
    return np.asarray(vector / np.linalg.norm(vector), np.float16).tobytes()


@cache
def _classes() -> NDArray[np.int8]:
    """Of the characters below U+10000. The rest, which are mostly Han and emoji, count as unspaced."""
    categories = np.array([unicodedata.category(chr(code)) for code in range(2**16)])
    classes = np.where(np.isin(categories.astype("U1"), ("L", "M", "N")), LETTER, GAP).astype(np.int8)
    for kind, ranges in (UNSPACED, _UNSPACED), (IGNORED, _OPTIONAL):
        for first, last in ranges:
            classes[first : last + 1][classes[first : last + 1] == LETTER] = kind
    classes[[*map(ord, "\u00ad\u0640\u200c\u200d")]] = IGNORED  # these only shape or break a word
    return classes
