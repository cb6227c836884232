"""One host's users or items in the factorization machine's sampler."""

from dataclasses import dataclass
from operator import attrgetter, getitem

import numpy as np

from penchant_models import shards
from penchant_models.data import Floats
from penchant_models.groups import ROW_WORK, Group, gathered
from penchant_models.hosts import Kept
from penchant_models.kernels import sampling
from penchant_models.shocks import Key, draw_shocks

OVERSHOOT = 0.4


@dataclass
class Rows:
    ratings: Group
    span: slice
    vectors: Floats
    means: Floats  # of their priors
    weights: Floats  # the noise precisions

    def draw(
        self,
        other_side: list[Kept["Rows"]],
        occasions: tuple[Floats, Floats],
        prior: tuple[Floats, tuple[int, int]],
        gammas: Floats,
        rates: Floats,
        key: Key,
    ) -> Floats:
        """`sampling.draw_rows`. It gives the new weights."""
        other = gathered(other_side, attrgetter("vectors")), gathered(other_side, attrgetter("weights"))
        offsets, others, targets, contexts = self.ratings
        standard = key, np.ones(self.vectors.shape[1], np.float32)

        def draw(shard: tuple[int, int]) -> None:
            rows = slice(*shard)
            sampling.draw_rows(
                (offsets[rows.start : rows.stop + 1], others, targets, contexts),
                occasions,
                other,
                (self.vectors[rows], self.weights[rows]),
                (self.means[rows], *prior),
                (gammas[rows], rates[rows]),
                draw_shocks(self.vectors[rows], standard, self.span.start + rows.start),
                OVERSHOOT,
            )

        shards.run(draw, shards.split(offsets, ROW_WORK))
        return self.weights

    def residuals(self) -> Floats:
        """They take the means' place, until `settle`."""
        return np.subtract(self.vectors, self.means, out=self.means)

    def settle(self, residuals: list[Kept[Floats]]) -> None:
        """Works out the means from all the side's residuals."""
        np.subtract(self.vectors, gathered(residuals, getitem, self.span), out=self.means)
