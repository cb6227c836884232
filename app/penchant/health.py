"""Whether the service is well, and if not, why. Each check gives a plain sentence, or nothing."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import hypot
from statistics import median

from sqlalchemy import Connection

from penchant.schemas.training import ServiceHealth, Stats, Version
from penchant.store import heartbeats, state, versions
from penchant_models.report import LIST_BASELINES, Metrics

EARLIER = 4  # versions that the newest is compared with
ERRORS = 2.0  # standard errors of NDCG that could be chance
RMSE_TIE = 0.01  # a share of the RMSE
FALLEN, RISEN = 0.5, 1.15  # NDCG below this share of the earlier versions', or RMSE above this one, is a sharp change
LEAST_ACTIONS = 5000  # with fewer, figures swing too much to say anything
YOUNG_ACTIONS = 50_000  # with fewer, the best model may be hard to tell from popular items
CHANCE = 20  # over the number of items: the NDCG@10 of random lists, for users with up to 20 items to find
REFUSALS = 3
LEAST_RECENT = 300  # of the newest actions, likewise
RARE_RISE, RATING_SHIFT = 0.3, 0.2  # in the share of actions on rare items; in the mean rating, as a share of the scale
USUAL_SHARE, FADED = 0.02, 0.1  # a type that had at least that share of the actions, and has this much of it left
ACTIVE_HOURS, SILENT_HOURS = 24, 3  # of arrivals, which make a habit; of silence, at least


def stats(conn: Connection) -> Stats:
    reasons = [reason for reason in checks(conn).values() if reason]
    return Stats(
        **dict(state.stats(conn)), health=ServiceHealth(status="warning" if reasons else "ok", reasons=reasons)
    )


def checks(conn: Connection) -> dict[str, str | None]:
    """By name. They judge the newest version, live or not, since it has seen the newest data."""
    kept = versions.every(conn)
    judged = [one for one in kept if one.ratings + one.events >= LEAST_ACTIONS][: EARLIER + 1]
    judged = judged if kept[:1] == judged[:1] else []
    return {
        "quality": quality(judged),
        "baselines": baselines(judged[0], state.stats(conn).items) if judged else None,
        "gate": gate(kept),
        "arrivals": arrivals(heartbeats.by_hour(conn)),
        "character": character(judged),
        "worker": None if heartbeats.has_worker(conn) else "No worker is running, so nothing is retrained.",
    }


def quality(kept: Sequence[Version]) -> str | None:
    """Versions come the newest first."""
    if len(kept) < 2:
        return None
    newest, *earlier = (one.metrics or Metrics() for one in kept)
    opening = f"Quality has fallen sharply: version {kept[0].version} has"
    ndcgs = [one.ndcg for one in earlier if one.ndcg and one.ndcg_error is not None]
    if ndcgs and newest.ndcg is not None and newest.ndcg + ERRORS * (newest.ndcg_error or 0) < FALLEN * median(ndcgs):
        return f"{opening} NDCG@10 {newest.ndcg:.3f}, against {median(ndcgs):.3f} before. Check the newest data."
    rmses = [one.rmse for one in earlier if one.rmse]
    if rmses and newest.rmse and newest.rmse > RISEN * max(rmses):
        return f"{opening} RMSE {newest.rmse:.3f}, against at most {max(rmses):.3f} before. Check the newest data."
    return None


def baselines(version: Version, items: int) -> str | None:
    """A tie with popular items is no fault on a young site whose lists beat chance, nor where ratings are predicted."""
    own, others = version.metrics, figures(version)
    ndcgs = {name: others[name].ndcg or 0 for name in LIST_BASELINES if name in others}
    if not (own and ndcgs) or own.ndcg is None or own.ndcg_error is None:
        return None
    best, doubt = max(ndcgs, key=ndcgs.__getitem__), _doubt(own, others["popularity"])
    is_young = version.ratings + version.events < YOUNG_ACTIONS and own.ndcg - doubt > CHANCE / max(items, 1)
    if own.ndcg + 2 * doubt < ndcgs[best] or not (
        is_young or 1 in (against_popular(version), against_averages(version))
    ):
        told = f"NDCG@10 {own.ndcg:.3f}, against {ndcgs[best]:.3f} for {best}"
        return f"Version {version.version} is no better than the baselines, as far as can be measured: {told}."
    return None


def figures(version: Version) -> dict[str, Metrics]:
    return {entry.algorithm: entry.metrics or Metrics() for entry in version.leaderboard}


def against_popular(version: Version) -> int | None:
    """1 if its lists are clearly better than popular items, −1 if clearly worse, 0 for a tie; None if not measured."""
    own, popular = version.metrics, figures(version).get("popularity")
    if not (own and popular) or own.ndcg is None or popular.ndcg is None:
        return None
    return _sign(own.ndcg - popular.ndcg, _doubt(own, popular))


def against_averages(version: Version) -> int | None:
    """Likewise for its predicted ratings, against each user's and item's average."""
    own, plain = version.metrics, figures(version).get("baseline")
    if not (own and plain) or own.rmse is None or plain.rmse is None:
        return None
    return _sign(plain.rmse - own.rmse, RMSE_TIE * plain.rmse)


def _doubt(own: Metrics, rival: Metrics) -> float:
    """Versions of artifact format 1 have no standard errors, and get a tenth of their NDCG."""
    return (own.ndcg or 0) / 10 if own.ndcg_error is None else ERRORS * hypot(own.ndcg_error, rival.ndcg_error or 0)


def _sign(lead: float, doubt: float) -> int:
    return (lead > doubt) - (lead < -doubt)


def gate(kept: Sequence[Version]) -> str | None:
    latest = kept[:REFUSALS]
    if len(latest) == REFUSALS and not any(one.decision.accepted for one in latest):
        return f"The gate has refused the last {REFUSALS} versions. The newest was {latest[0].decision.reason}."
    return None


def arrivals(totals: Mapping[int, int]) -> str | None:
    """`totals` are running counts by hour, up to the present one. Pauses like the earlier ones are no fault."""
    active = [hour for (_, before), (hour, after) in pairwise(totals.items()) if after != before]
    if len(active) < ACTIVE_HOURS:
        return None
    silent, longest = max(totals) - active[-1] - 1, max(after - before - 1 for before, after in pairwise(active))
    if silent >= max(SILENT_HOURS, 2 * longest):
        return f"No new rating or event has arrived for {silent} hours. The longest pause before was {longest}."
    return None


def character(kept: Sequence[Version]) -> str | None:
    recents = [one.recent for one in kept if one.recent and one.recent.actions >= LEAST_RECENT]
    if len(recents) < 2 or recents[0] is not kept[0].recent:
        return None
    (newest, *earlier), opening = recents, "The newest data is unlike what came before:"
    if newest.rare_share > (usual := max(one.rare_share for one in earlier)) + RARE_RISE:
        return f"{opening} {newest.rare_share:.0%} of it is on items that almost nobody else has, against {usual:.0%}."
    means = [one.mean_rating for one in earlier if one.mean_rating is not None]
    mean = newest.mean_rating if newest.types.get("rating", 0) * newest.actions >= LEAST_RECENT else None
    if means and mean is not None and not min(means) - RATING_SHIFT <= mean <= max(means) + RATING_SHIFT:
        return f"{opening} its mean rating is {mean:.0%} of the way up the scale, against {median(means):.0%}."
    for name in earlier[0].types:
        usual, share = min(one.types.get(name, 0) for one in earlier), newest.types.get(name, 0)
        if usual >= USUAL_SHARE and share < FADED * usual:
            return f"{opening} the type {name!r} is {share:.1%} of it, against at least {usual:.1%}."
    return None
