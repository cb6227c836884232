"""What is bought, viewed or the like together: SLIM's weights within visits, for each type of event."""

from dataclasses import dataclass
from typing import Self

from penchant_models.data import Csr


@dataclass(frozen=True)
class Baskets:
    """It has no rows if the general item-item weights say the same."""

    weights: Csr  # a row for each trained item under the first type of event, then under the next

    @classmethod
    def none(cls) -> Self:
        return cls(Csr.empty(0))
