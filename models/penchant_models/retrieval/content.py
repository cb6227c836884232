"""The items' content, indexed: a version's own documents, and those that are put while it serves."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from penchant_models.data import Floats, Indices, Longs, Mask
from penchant_models.data.actions import DAY
from penchant_models.data.arrays import read_only
from penchant_models.kernels import inverted_index
from penchant_models.kernels.borrowing import NEIGHBOURS
from penchant_models.kernels.cosine import IN_LISTS, LONGEST_ROW, NOW, ContentArrays, cosines
from penchant_models.kernels.inverted_index import CROWD, KNOWN, LEAST_PRIOR, NEW, POSTED, Search
from penchant_models.kernels.selection import FilterArrays
from penchant_models.retrieval.documents import Documents
from penchant_models.retrieval.spectral import Spectral
from penchant_models.retrieval.term_weights import coherences, rarities

# A sample with so many terms or embeddings tells the common from the rare well enough for any catalogue.
AMPLE_TERMS, AMPLE_EMBEDDINGS = 250_000, 1000
FEW_EMBEDDINGS = 3  # what so few have in common is only half believed to be common to all
ROW_TERMS = 64  # of room, for each spare row
SAME_AGE = DAY // 24  # items that were created within this time of each other are equally new
SEARCHED_POSTINGS = 100  # for each similar item that is wanted: more is exact in a larger catalogue, and slower
AT_ONCE = 10_000  # embeddings that are converted together, which bounds the memory


class Content:
    """It has room for `size` items, and for `spare` more rows than the `expected` documents need.

    The terms' weights and the embeddings' centre come from the trained documents, so that all processes agree on them,
    unless the expected ones are plainly the better sample. One thread may `put` while others read.
    """

    def __init__(
        self,
        trained: Documents,
        users: Floats,
        spectral: Spectral,
        size: int,
        expected: Documents | None = None,
        spare: int = 0,
    ) -> None:
        expected = expected or Documents.blank(0)
        own, more = _amounts(trained), _amounts(expected)
        lacking = _is_outgrown(own, own + more)
        width = expected.embeddings.shape[1] if more[1] else trained.embeddings.shape[1]
        lacking[1] |= width != trained.embeddings.shape[1]
        self._sampled, self._amounts = np.where(lacking, more, own), own
        self._weights = rarities(expected if lacking[0] else trained)
        self._weights *= coherences(trained, spectral, len(self._weights))
        self._centre = _centre((expected if lacking[1] else trained).embeddings)

        rows = len(trained) + 1 + len(expected) + spare
        terms = _kept_terms(trained) + _kept_terms(expected)
        terms += spare * max(terms // rows, ROW_TERMS)
        lists = len(self._weights) + 1
        self.arrays = ContentArrays(
            rows=np.tile(np.arange(size, dtype=np.int32).clip(max=len(trained)), (2, 1)),
            owners=np.arange(rows, dtype=np.int32),
            users=np.pad(users, (0, rows - len(users))),
            starts=np.zeros(rows + 1, np.int64),
            terms=np.zeros(terms, np.int32),
            vectors=np.zeros((rows, width), np.int8),
            scales=np.zeros(rows, np.float32),
            spans=np.zeros((2, lists), np.int64),
            postings=np.zeros(4 * (min(terms, POSTED * rows) + rows), np.int32),  # most of it is never touched
            neighbours=np.zeros((rows, NEIGHBOURS), np.int32),
            weights=np.zeros((rows, NEIGHBOURS), np.float32),
            solved=np.zeros(rows, np.bool_),
            elders=np.zeros(size, np.int32),
            counts=np.array([len(trained), 0]),
        )
        self._trained, self._list_sizes = len(trained), np.zeros((2, lists, 2), np.int32)
        self._created, self._added, self._rows, self._posted = np.zeros(size - len(trained), np.int64), 0, 0, 0
        self._keys = np.zeros(size - len(trained), np.int32)
        self._write(trained, np.argsort(users, kind="stable").astype(np.int32))
        self._write(Documents.blank(1), np.empty(0, np.int32))  # the row of any item that has no other

    def __bool__(self) -> bool:
        """Whether any item has content."""
        return self._posted > 0

    @property
    def size(self) -> int:
        return len(self.arrays.elders)

    def takes(self, documents: Documents) -> bool:
        """False if there is no room, or if their embeddings have another length."""
        arrays, amounts = self.arrays, _amounts(documents)
        return (
            self._rows + len(documents) <= len(arrays.owners)
            and arrays.starts[self._rows] + _kept_terms(documents) <= len(arrays.terms)
            and not (amounts[1] and documents.embeddings.shape[1] != arrays.vectors.shape[1])
        )

    def is_outgrown(self) -> bool:
        """Whether it now holds a far better sample than the one that it weighs terms and centres embeddings by."""
        return bool(_is_outgrown(2 * self._sampled, self._amounts).any())

    def room(self) -> float:
        """The share of it that is left."""
        return 1 - max(self._rows / len(self.arrays.owners), self.arrays.starts[self._rows] / len(self.arrays.terms))

    def add(self, keys: Indices, created: Longs) -> None:
        """Notes when the next items were created, and their rising numbers among all the items there have been."""
        first, self._added = self._added, self._added + len(keys)
        self._keys[first : self._added], times = keys, self._created[: self._added]
        times[first:] = created
        times[max(first - 1, 0) :] = np.maximum.accumulate(times[max(first - 1, 0) :])
        oldest_peers = self._keys[times.searchsorted(times[first:] - SAME_AGE)]
        self.arrays.elders[self._trained :][first : self._added] = oldest_peers - 1
        self.arrays.counts[:] = max(keys.max(initial=0), self.arrays.counts[0]), max(self._trained + self._added - 1, 0)

    def put(self, items: Indices, documents: Documents) -> None:
        """The items' content from now on. It must be what this `takes`."""
        if not len(items):
            return
        arrays, rows = self.arrays, np.arange(self._rows, self._rows + len(items), dtype=np.int32)
        arrays.owners[rows], self._amounts = items, self._amounts + _amounts(documents)
        self._write(documents, rows)
        unlearned = ~self._describes(items.clip(max=self._trained))
        arrays.rows[NOW, items], arrays.rows[IN_LISTS, items[unlearned]] = rows, rows[unlearned]

    def describes(self, items: ArrayLike) -> Mask:
        return self._describes(self.arrays.rows[NOW].take(np.asarray(items, np.intp)))

    def is_new(self, items: Indices) -> Mask:
        return np.asarray(self.arrays.users[self.arrays.rows[IN_LISTS, items]] == 0)

    def priors(self, items: Indices | slice) -> Floats:
        """`kernels.inverted_index.prior`."""
        return np.asarray(CROWD / (CROWD + self.arrays.counts[0] - self.arrays.elders[items]), np.float32)

    def is_offered(self, items: Indices) -> Mask:
        """Marks the new items that may enter a shortlist for their content, while known items are enough to fill it."""
        return np.asarray(self.priors(items) >= LEAST_PRIOR)

    def cosines(self, items: ArrayLike, others: Indices) -> Floats:
        """Of each of the others with one item, or with the sum of several."""
        return cosines(self.arrays, np.array(items, np.int32, ndmin=1), np.array(others, np.int32))

    def nearest(self, items: Indices, item_filter: FilterArrays, taken: Mask, count: int) -> Indices:
        """Up to `count` items that pass the filter. `taken` is all false, and is left so."""
        search = Search(NOW, KNOWN, NEW, SEARCHED_POSTINGS * count, self.size, count)
        skip = item_filter.skip[(item_filter.skip >= 0) & (item_filter.skip < len(taken))]
        taken[skip] = True
        try:
            return inverted_index.nearest_to(self.arrays, np.array(items), search, item_filter, taken)[0]
        finally:
            taken[skip] = False

    def _describes(self, rows: Indices) -> Mask:
        return np.asarray((self.arrays.starts[rows + 1] > self.arrays.starts[rows]) | (self.arrays.scales[rows] > 0))

    def _write(self, documents: Documents, order: Indices) -> None:
        """Into the next rows, which are then posted in that order."""
        arrays, first = self.arrays, self._rows
        for start in range(0, len(documents) if documents.embeddings.shape[1] == len(self._centre) > 0 else 0, AT_ONCE):
            part = documents.embeddings[start : start + AT_ONCE].astype(np.float32)
            rows = np.flatnonzero(part.any(axis=1))
            centred = part[rows] - self._centre
            rounded = np.rint(centred * (127 / np.abs(centred).max(axis=1, keepdims=True)))
            arrays.vectors[first + start + rows] = rounded
            arrays.scales[first + start + rows] = 1 / np.linalg.norm(rounded, axis=1)
        if len(documents):
            starts, terms = read_only(documents.starts), read_only(documents.terms)
            inverted_index.write_rows(arrays, first, starts, terms, self._weights)
        self._rows += len(documents)
        self._posted = inverted_index.post(arrays, order, self._list_sizes, self._posted)


def _amounts(documents: Documents) -> Longs:
    """How many terms they have, and how many embeddings."""
    return np.array([len(documents.terms), documents.embeddings.view(np.int16).any(axis=1).sum()])


def _is_outgrown(sampled: Longs, present: Longs) -> Mask:
    return np.asarray((2 * sampled < present) & (sampled < np.array([AMPLE_TERMS, AMPLE_EMBEDDINGS])))


def _kept_terms(documents: Documents) -> int:
    return int(np.diff(documents.starts).clip(max=LONGEST_ROW).sum())


def _centre(embeddings: NDArray[np.float16]) -> Floats:
    """Many models' embeddings all lie near one direction, which says nothing about any item."""
    count = embeddings.view(np.int16).any(axis=1).sum()
    return np.asarray(embeddings.sum(axis=0, dtype=np.float64) / (count + FEW_EMBEDDINGS), np.float32)
