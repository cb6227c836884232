"""One executor's users or items in the factorization machine's sampler."""

from dataclasses import dataclass
from operator import attrgetter, getitem

import numpy as np

from penchant_models.data import Floats, Longs
from penchant_models.fitting.gaussian import Seed, draw_gaussians
from penchant_models.kernels import gibbs
from penchant_models.kernels.gibbs import ContextState, CsrRatings, RowDraws, RowPrior, SideState
from penchant_models.parallel import Handle, shards
from penchant_models.parallel.csr import ROW_WORK, gathered

RELAXATION = 0.6  # 0 is plain Gibbs sampling; nearer 1 the chain moves further each sweep, but its variances mix slowly


@dataclass
class SidePart:
    ratings: CsrRatings
    span: slice
    vectors: Floats
    means: Floats  # of their priors
    weights: Floats  # the noise precisions

    def draw(
        self,
        other_side: list[Handle[SidePart]],
        context_rows: ContextState,
        prior: tuple[Floats, tuple[int, int]],
        gammas: Floats,
        rates: Floats,
        key: Seed,
    ) -> Floats:
        """`sampling.draw_rows`. It gives the new weights."""
        other = SideState(gathered(other_side, attrgetter("vectors")), gathered(other_side, attrgetter("weights")))
        offsets, standard = self.ratings.offsets, (key, np.ones(self.vectors.shape[1], np.float32))

        def draw(shard: tuple[int, int]) -> None:
            rows = slice(*shard)
            ratings = self.ratings._replace(offsets=offsets[rows.start : rows.stop + 1])
            own, own_prior = SideState(self.vectors[rows], self.weights[rows]), RowPrior(self.means[rows], *prior)
            gaussians = draw_gaussians(own.vectors, standard, self.span.start + rows.start)
            draws = RowDraws(gaussians, gammas[rows], rates[rows], RELAXATION)
            gibbs.draw_rows(ratings, context_rows, other, own, own_prior, draws)

        shards.run(draw, shards.split(offsets, ROW_WORK))
        return self.weights

    def take(self, rows: Longs) -> Floats:
        """The vectors of those `rows` of the whole side that this part holds."""
        own = rows[(self.span.start <= rows) & (rows < self.span.stop)] - self.span.start
        return np.asarray(self.vectors[own])

    def residuals(self) -> Floats:
        """Vectors minus prior means. To save memory they overwrite the means, which `restore_means` works out again."""
        return np.subtract(self.vectors, self.means, out=self.means)

    def restore_means(self, residuals: list[Handle[Floats]]) -> None:
        """Works out the means from all the side's residuals."""
        np.subtract(self.vectors, gathered(residuals, getitem, self.span), out=self.means)
