"""Turns text into hashed terms (Weinberger et al. 2009), in any script and with no dictionary.

An entry is one int32: a term's hash, and below it a weight.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Floats, Indices, Longs
from penchant_models.kernels.hashing import mixed, slot_of, table_size
from penchant_models.kernels.jit import inline, kernel

WEIGHT_BITS = 10
MOST_WEIGHT, TERMS = 2**WEIGHT_BITS - 1, 2 ** (31 - WEIGHT_BITS)
UNIT = 128  # the weight of a term that a document has once
MOST_TERMS = 4096  # distinct ones in a document; later ones are dropped
GAP, LETTER, IGNORED, UNSPACED = range(4)  # the classes of characters
LABEL, NAME, PROSE = range(3)  # the kinds of field. A label is one term; a name also has pieces of words

STEM = 4  # a longer word also counts as its first so many letters, which joins the forms of a word in most languages
# What other terms count for beside a word: a stem, two words in a row, four letters, and one unspaced character.
STEM_COUNT, PAIR_COUNT, PIECE_COUNT, CHARACTER_COUNT = 0.25, 0.25, 0.09, 0.25
PAIRED = 1000  # characters at the start of a text whose words also count in pairs: more takes more memory


class Fields(NamedTuple):
    """Document d has the fields `firsts[d]:firsts[d + 1]`, and field f the codes `starts[f]:starts[f + 1]`."""

    firsts: Longs
    starts: Longs
    kinds: Longs
    counts: Floats  # what each of a field's terms counts for
    codes: Indices


class Tally(NamedTuple):
    """A hash table of one document's terms."""

    keys: Indices
    counts: Floats
    slots: Indices  # how many are in use, and then which


@inline
def _count(tally: Tally, state: int, count: float) -> None:
    term = mixed(state, 0) % (TERMS - 1) + 1
    at = slot_of(tally.keys, term)
    if tally.keys[at] == 0 and tally.slots[0] < MOST_TERMS:
        tally.slots[0] += 1
        tally.keys[at], tally.counts[at], tally.slots[tally.slots[0]] = term, 0, at
    tally.counts[at] += count


@inline
def _piece(window: int) -> int:
    return mixed(mixed(1, window & 0xFFFFFFFF), window >> 32)


@inline
def _count_words(tally: Tally, codes: Indices, classes: NDArray[np.int8], is_name: bool, count: float) -> None:
    """A script without spaces gives its characters, and each two in a row."""
    word = length = stem = window = last_word = last_code = 0
    for at in range(len(codes) + 1):
        code = codes[at] if at < len(codes) else 32
        kind = classes[code] if code < len(classes) else UNSPACED
        if kind == LETTER:
            word, length, window = mixed(word, code), length + 1, (window & 2**48 - 1) << 16 | code
            stem = word if length == STEM else stem
            if is_name and length >= 3:
                _count(tally, _piece(window), count * PIECE_COUNT)
        elif kind != IGNORED and length:
            _count(tally, word, count)
            if length > STEM:
                _count(tally, stem, count * STEM_COUNT)
            if is_name and length >= 2:
                _count(tally, _piece((window & 2**48 - 1) << 16), count * PIECE_COUNT)
            if last_word and at < PAIRED:
                _count(tally, mixed(mixed(last_word, 32), word), count * PAIR_COUNT)
            last_word, word, length, window = word, 0, 0, 0
        if kind == UNSPACED:
            _count(tally, mixed(0, code), count * CHARACTER_COUNT)
            if last_code:
                _count(tally, mixed(mixed(0, last_code), code), count)
            last_code, last_word = code, 0
        elif kind != IGNORED:
            last_code = 0


@kernel
def tokenise(fields: Fields, classes: NDArray[np.int8]) -> tuple[Longs, Indices]:
    """Where each document's entries start, and the entries. A weight is the root of the term's count, in UNITs."""
    size, length = table_size(2 * MOST_TERMS), 0
    tally = Tally(np.zeros(size, np.int32), np.zeros(size, np.float32), np.zeros(MOST_TERMS + 1, np.int32))
    starts, entries = np.zeros(len(fields.firsts), np.int64), np.empty(2 * len(fields.codes), np.int32)
    for document in range(len(starts) - 1):
        for field in range(fields.firsts[document], fields.firsts[document + 1]):
            codes, state = fields.codes[fields.starts[field] : fields.starts[field + 1]], 1
            if fields.kinds[field] == LABEL:
                for code in codes:
                    state = mixed(state, code)
                _count(tally, state, fields.counts[field])
            else:
                _count_words(tally, codes, classes, fields.kinds[field] == NAME, fields.counts[field])
        for at in tally.slots[1 : tally.slots[0] + 1]:
            weight = min(int(UNIT * np.sqrt(tally.counts[at])) + 1, MOST_WEIGHT)
            entries[length], tally.keys[at] = tally.keys[at] << WEIGHT_BITS | weight, 0
            length += 1
        tally.slots[0], starts[document + 1] = 0, length
    return starts, entries[:length]
