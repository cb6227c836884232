"""Compares arms with intervals that stay valid however often they are read.

They are asymptotic confidence sequences (Waudby-Smith et al. 2024). Fieller's method turns them into intervals for the
ratio of two means, which then leave out 1 exactly when the sequence for the difference leaves out 0.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

ALPHA = 0.05  # the chance of ever naming a winner among equal arms
SPLIT_ALPHA = 0.001  # that of ever finding fault with a fair split
TIGHTEST_USERS = 10_000  # in two arms, around which intervals are narrowest for their size
LEAST_USERS = 100  # in an arm; with fewer, a heavy tail's variance is too poorly known


class Sample(NamedTuple):
    users: int
    total: float
    squares: float

    @property
    def mean(self) -> float:
        return self.total / max(self.users, 1)

    @property
    def variance(self) -> float:
        """Of one user's outcome."""
        return max(self.squares - self.total * self.mean, 0) / max(self.users - 1, 1)


class Comparison(NamedTuple):
    lift: float | None = None
    low: float | None = None  # None where nothing bounds it
    high: float | None = None
    sign: int = 0  # 1 if the arm is surely better than the control, and −1 if surely worse


def critical_value(users: int, alpha: float) -> float:
    """How many standard errors the sequence reaches to either side."""
    tuned = users / TIGHTEST_USERS * (math.log(1 - 2 * math.log(alpha)) - 2 * math.log(alpha))
    return math.sqrt((1 + 1 / tuned) * (math.log1p(tuned) - 2 * math.log(alpha)))


def compare(arm: Sample, control: Sample, alpha: float) -> Comparison:
    own, usual = arm.mean, control.mean
    lift = own / usual - 1 if arm.users and usual > 0 else None
    if min(arm.users, control.users) < LEAST_USERS:
        return Comparison(lift)
    # A small arm may have missed the rare large outcomes that the other shows, so it gets at least their variance.
    pooled = (arm.variance * arm.users + control.variance * control.users) / (arm.users + control.users)
    reach = critical_value(arm.users + control.users, alpha) ** 2
    own_doubt, usual_doubt = (
        reach * (max(one.variance, pooled) if one.users < other.users / 1.5 else one.variance) / one.users
        for one, other in ((arm, control), (control, arm))
    )
    sign = ((own > usual) - (own < usual)) * ((own - usual) ** 2 > own_doubt + usual_doubt)
    room = (own * usual) ** 2 - (usual**2 - usual_doubt) * (own**2 - own_doubt)
    if lift is None or room < 0 or not (far := own * usual + math.sqrt(room)) > 0:
        return Comparison(lift, sign=sign)
    high = far / (usual**2 - usual_doubt) - 1 if usual**2 > usual_doubt else None
    return Comparison(lift, (own**2 - own_doubt) / far - 1, high, sign)


def comparisons(arms: Sequence[Sample]) -> list[Comparison]:
    """Of each arm but the first with that one, corrected for their number (Bonferroni)."""
    return [compare(arm, arms[0], ALPHA / (len(arms) - 1)) for arm in arms[1:]]


def winner(arms: Sequence[Sample], compared: Sequence[Comparison]) -> int | None:
    """The best of the arms that surely beat the control, or the control if it surely beats them all."""
    better = [number for number, one in enumerate(compared, 1) if one.sign > 0]
    if better:
        return max(better, key=lambda number: arms[number].mean)
    return 0 if all(one.sign < 0 for one in compared) else None


def is_split_off(users: Sequence[int], weights: Sequence[float]) -> bool:
    """Whether some arm has surely more or fewer users than its weight gives it (a sample ratio mismatch)."""
    if (everyone := sum(users)) < LEAST_USERS:
        return False
    reach = critical_value(everyone, SPLIT_ALPHA / len(users)) ** 2
    return any(
        (count - everyone * share) ** 2 > reach * (everyone * share * (1 - share) + 1)
        for count, share in zip(users, weights, strict=True)
    )
