"""An experiment's figures, with its verdict in a sentence."""

from collections.abc import Sequence

from sqlalchemy import Connection

from penchant.experiments import inference
from penchant.experiments.inference import Comparison, Sample
from penchant.schemas.experiments import Arm, Experiment
from penchant.store import experiments


def report(conn: Connection, name: str) -> Experiment:
    row, arms = experiments.get(conn, name)
    samples, names = (
        [Sample(arm.users, getattr(arm, row.metric), arm.squares) for arm in arms],
        [arm.name for arm in arms],
    )
    compared = inference.comparisons(samples)
    best = inference.winner(samples, compared)
    if inference.is_split_off([arm.users for arm in arms], [arm.weight for arm in arms]):
        best, verdict = None, "There is no verdict, because the arms' shares of the users do not match their weights."
    else:
        verdict = _verdict(names, samples, compared, best, f"{row.metric} for each user", row.stopped_at is None)
    shown = {
        arm.name: Arm(**arm._mapping, **one._asdict()) for arm, one in zip(arms, [Comparison(), *compared], strict=True)
    }
    status, winner = "stopped" if row.stopped_at else "running", None if best is None else names[best]
    return Experiment.model_validate(
        {**row._mapping, "status": status, "winner": winner, "verdict": verdict, "arms": shown}
    )


def every(conn: Connection) -> list[Experiment]:
    return [report(conn, name) for name in experiments.names(conn)]


def _verdict(
    names: Sequence[str],
    samples: Sequence[Sample],
    compared: Sequence[Comparison],
    best: int | None,
    measure: str,
    is_running: bool,
) -> str:
    control, *rivals = names
    closest = max(range(len(rivals)), key=lambda at: samples[at + 1].mean)
    if best == 0:
        return f"{control} wins: {_change(rivals[closest], compared[closest], measure)}."
    if best:
        return f"{names[best]} beats {control}: {_change('it', compared[best - 1], measure)}."
    opening = "No winner yet" if is_running else "No winner was found"
    if (fewest := min(sample.users for sample in samples)) < inference.LEAST_USERS:
        return f"{opening}: each arm needs at least {inference.LEAST_USERS} users, and one has {fewest}."
    if compared[closest].lift is None:
        return f"{opening}: there are too few outcomes to compare."
    return (
        f"{opening}: {_change(rivals[closest], compared[closest], measure)} against {control}, which could be chance."
    )


def _change(subject: str, one: Comparison, measure: str) -> str:
    if one.lift is None:
        return f"{subject} has {'higher' if one.sign > 0 else 'lower'} {measure}"
    span = (
        ""
        if one.low is None
        else f" (at least {one.low:+.1%})"
        if one.high is None
        else f" ({one.low:+.1%} to {one.high:+.1%})"
    )
    return f"{subject} changes the {measure} by {one.lift:+.1%}{span}"
