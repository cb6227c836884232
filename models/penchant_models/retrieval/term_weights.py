"""What each term counts for: more if few items have it, and more if the items that have it share their users."""

import numpy as np
from scipy.sparse import csr_array

from penchant_models.data import Floats
from penchant_models.kernels.text import WEIGHT_BITS
from penchant_models.retrieval.documents import Documents
from penchant_models.retrieval.spectral import Spectral

MOST_BUCKETS = 2**20  # terms whose hashes share a bucket share their weight
SMALL_SAMPLE = 20  # documents: what so few have in common is only half believed to be common
RARITY_POWER, COHERENCE_POWER = 0.35, 0.25  # more lets a few terms decide which items are alike
COMPARED = 10_000  # of the most picked items, among which coherence is measured: more takes longer to load
PRIOR_ITEMS, LEAST_COHERENCE = 3, 0.02  # a term's coherence is drawn to a rare term's as if by so many items
AT_ONCE = 2**22  # entries that are counted together, which bounds the memory


def rarities(sample: Documents) -> Floats:
    """For each bucket, a power of the inverse document frequency that falls to 0 as a term gets into every document."""
    buckets, count = (
        min(2 ** (32 * len(sample.terms)).bit_length(), MOST_BUCKETS),
        int(np.diff(sample.starts).astype(bool).sum()),
    )
    holders = np.zeros(buckets, np.float32)
    for start in range(0, len(sample.terms), AT_ONCE):
        holders += np.bincount(sample.terms[start : start + AT_ONCE] >> WEIGHT_BITS & buckets - 1, None, buckets)
    holders = holders.clip(2, max(count, 2))
    return np.asarray(np.log1p((count + 2) / holders) ** RARITY_POWER * (1 - holders / (count + SMALL_SAMPLE)))


def coherences(trained: Documents, spectral: Spectral, buckets: int) -> Floats:
    """For each bucket, a power of the mean spectral cosine between the items that have it, over that of rare terms.

    So a brand or a series counts for more than a colour or a turn of phrase, if the log shows that it should.
    """
    items, factors = spectral.items[:COMPARED], np.ones(buckets, np.float32)
    if not (len(items) and len(trained.terms)):
        return factors
    entries = np.ones(len(trained.terms), np.bool_), trained.terms >> WEIGHT_BITS & buckets - 1, trained.starts
    holders = csr_array(entries, (len(trained), buckets))[items].T.tocsr()
    holders.sum_duplicates()
    shared = np.flatnonzero(np.diff(holders.indptr) > 1)
    holders, vectors = holders[shared].astype(np.float32), spectral.vectors[:COMPARED]
    vectors, others = vectors - vectors.mean(axis=0), np.diff(holders.indptr) - 1
    sums = holders @ vectors
    means = (np.einsum("ij,ij->i", sums, sums) - holders @ np.square(vectors).sum(axis=1)) / (others * (others + 1))
    usual = max(means[others < 5].sum() / max((others < 5).sum(), 1), LEAST_COHERENCE)
    factors[shared] = (
        (others * means.clip(0) / usual + PRIOR_ITEMS) / (others + PRIOR_ITEMS) + 0.05
    ) ** COHERENCE_POWER
    return factors
