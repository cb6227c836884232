"""The names that people give to the columns of ratings, events, items and users."""

import re
import unicodedata
from functools import lru_cache

from penchant.schemas.files import Kind

REQUIRED: dict[Kind, tuple[str, ...]] = {
    "ratings": ("user", "item", "rating"),
    "events": ("user", "item"),
    "items": ("item",),
    "users": ("user",),
}

_PEOPLE = "customer reviewer member visitor reader viewer listener player shopper buyer client person account rater"
_THINGS = (
    "movie film book product article joke song track album game anime recipe business restaurant hotel place video"
    " show series course content app beer wine"
)


def _compounds(nouns: str, endings: str) -> str:
    return " ".join(noun + ending for noun in nouns.split() for ending in endings.split())


# For each field, its names from the surest to the least sure. Two columns of one rank cannot be told apart.
_USER = (
    f"user uid custid {_compounds(f'user {_PEOPLE}', 'id')}",
    f"{_PEOPLE} {_compounds(f'user {_PEOPLE}', 'no number key code idx')}",
    f"username {_compounds(f'{_PEOPLE} profile', 'name')} email emailaddress",
)
_ITEM = (
    f"item iid {_compounds(f'item {_THINGS}', 'id')}",
    f"isbn asin sku stockcode tconst const {_compounds(f'item {_THINGS}', 'no number key code idx')}",
    f"{_THINGS} isbn13 parentasin",
)
_TITLES = f"{_compounds(f'item {_THINGS}', 'title name')} primarytitle"
_TIMES = (
    "timestamp ts unixtime unixtimestamp unixreviewtime epoch timestampms tstamp",
    "datetime ratedat ratedon daterated ratingdate ratingtime reviewdate reviewtime eventtime",
    "updatedat dateupdated",
    "date createdat created dateadded",
    "time",
)
_ACTS = "event action feedback interaction behavior behaviour activity"
_OCCASIONS = "event invoice order purchase visit transaction action"
FIELDS: dict[Kind, dict[str, tuple[str, ...]]] = {
    "ratings": {
        "user": _USER,
        "item": (*_ITEM, _TITLES, "title"),
        "rating": (
            f"rating ratings stars score overall {_compounds(f'user my your item star review {_THINGS}', 'rating')}",
            "reviewscore reviewoverall myscore userscore ratingvalue star rate vote grade value",
        ),
        "timestamp": _TIMES,
        "context": ("context",),
    },
    "events": {
        "user": (*_USER, "sessionid session visitid"),
        "item": (*_ITEM, _TITLES, "title"),
        "type": (_compounds(_ACTS, "type name"), f"type {_ACTS}"),
        "timestamp": (
            f"{_TIMES[0]} {_compounds(_OCCASIONS, 'timestamp')}",
            f"{_TIMES[1]} {_compounds(_OCCASIONS, 'datetime time')} occurredat",
            _compounds(_OCCASIONS, "date"),
            *_TIMES[2:],
        ),
        "value": ("value eventvalue", "amount revenue total", "duration seconds dwelltime watchtime"),
        "list_id": ("listid recommendationid",),
        "quantity": ("quantity qty",),
        "price": ("price unitprice",),
    },
    "items": {
        "item": (_ITEM[0], "id", *_ITEM[1:]),
        "title": ("title", _TITLES, "name"),
        "hidden": ("hidden ishidden",),
        "features": ("features", "labels"),
        "description": (
            "description",
            _compounds(f"item {_THINGS}", "description"),
            *("longdescription", "desc", "overview", "synopsis", "plot", "abstract", "bodyhtml", "body", "text"),
            *("content", "summary", "comment"),
        ),
        "embedding": ("embedding", f"embeddings {_compounds('item text image', 'embedding')}", "vector"),
    },
    "users": {"user": (_USER[0], "id", *_USER[1:]), "features": ("features", "labels")},
}
_KNOWN = {
    (kind, name): (field, rank)
    for kind, fields in FIELDS.items()
    for field, ranks in fields.items()
    for rank, row in enumerate(ranks)
    for name in row.split()
}


@lru_cache(4096)
def normalised(name: str) -> str:
    """`User-ID`, `user_id:token` and `userId (text)` are all `userid`."""
    bare = re.sub(r":(token|float)$|(?<=.)\([^()]*\)$", "", unicodedata.normalize("NFKC", name[:300]).strip())
    return re.sub(r"[\W_]+", "", bare.casefold()) or name


def meaning(name: str, kind: Kind) -> tuple[str | None, int]:
    """The field that a column of this name holds, and the name's rank, where 0 is the surest."""
    return _KNOWN.get((kind, normalised(name)), (None, 0))
