"""Turns a list's options into a query over the served model's positions."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from penchant import limits
from penchant.errors import Invalid
from penchant.schemas.events import DISMISS
from penchant.schemas.serving import BodyOptions, ListOptions, RankingOptions
from penchant.serving import cursors
from penchant.serving.request_context import RequestContext
from penchant.serving.user_cache import Person
from penchant_models.data import Indices
from penchant_models.lists import Like, Query
from penchant_models.ranking.query import NO_ITEMS


def list_query(
    ctx: RequestContext, options: ListOptions, people: Sequence[Person], excluded: Sequence[Indices], **more: Any
) -> Query:
    """It starts before the `offset`, since the next cursor must hold those places too.

    Events keep items out by `excluded` alone, since the model cannot tell apart types that are new to it.
    """
    served = ctx.served
    if options.exclude:
        excluded = [*excluded, _known(ctx, options.exclude)]
    if options.cursor:
        more["shown"] = served.positions(cursors.decode(options.cursor))
        if len(more["shown"]) + options.n > limits.CURSOR_DEPTH:
            raise Invalid(
                f"cursor: {len(more['shown'])} items and n={options.n} pass the limit of {limits.CURSOR_DEPTH}"
            )
    if options.pin or options.max_per or options.fields:
        served.catalogue.check_names("fields", options.fields)
        served.catalogue.check_names("max_per", options.max_per)
        more["caps"] = [served.filters.cap(name, most) for name, most in options.max_per.items()]
        more["pins"] = pins(ctx, options, people)
    if isinstance(options, RankingOptions):
        more |= _ranking(ctx, options)
    if isinstance(options, BodyOptions):
        candidates = None if options.candidates is None else _known(ctx, options.candidates)
        more |= {
            "candidates": candidates,
            "boost": served.filters.factors(options.boost),
            "context": options.context,
            "group": options.group,
        }
    exclude, allowed = np.concatenate(excluded) if excluded else NO_ITEMS, served.allowed(options.wheres)
    return Query(options.offset + options.n, 0, allowed, exclude, repeats=True, trends=served.trends, **more)


def pins(ctx: RequestContext, options: ListOptions, people: Sequence[Person]) -> dict[int, int]:
    """By place, those that are not unknown, hidden, dismissed, excluded or filtered out."""
    if not options.pin:
        return {}
    allowed, excluded = ctx.served.allowed(options.wheres), set(options.exclude)
    if isinstance(options, BodyOptions) and options.candidates is not None:
        excluded |= {pin.item for pin in options.pin}.difference(options.candidates)
    positions = zip(options.pin, ctx.served.find(pin.item for pin in options.pin).tolist(), strict=True)
    kept = {
        pin.position - 1: item
        for pin, item in positions
        if item >= 0 and allowed[item] and pin.item not in excluded
        if not any(item in person.events.get(DISMISS, ()) for person in people)
    }
    for name, most in options.max_per.items():
        values = Counter(value for item in kept.values() for value in ctx.served.filters.cap(name, most).values(item))
        for value, count in values.most_common(1):
            if count > most:
                raise Invalid(f"pin: {count} pinned items have the {name} {value!r}, and max_per allows {most}")
    return kept


def like(ctx: RequestContext, items: Sequence[str], by: str | None, personal: bool = False) -> Like:
    return Like(ctx.find(dict.fromkeys(items)), by, personal)


def _ranking(ctx: RequestContext, options: RankingOptions) -> dict[str, Any]:
    if options.min_rating is not None or options.order == "rating":
        ctx.served.need_ratings("order=rating" if options.min_rating is None else "min_rating")
    return {
        "include_rated": options.include_rated,
        "min_rating": None if options.min_rating is None else options.min_rating - 10.0**-ctx.digits / 2,  # as shown
        "order": options.order,
        "window": options.window,
        "keys": ctx.served.keys,
        "explore": options.explore,
        "diversity": options.diversity,
    }


def _known(ctx: RequestContext, items: Sequence[str]) -> Indices:
    positions = ctx.served.find(dict.fromkeys(items))
    return positions[positions >= 0]
