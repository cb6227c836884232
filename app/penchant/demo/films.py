"""Made-up films, and viewers who rate, browse and buy them."""

import itertools
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from penchant.schemas.catalogue import NewItem
from penchant.schemas.events import NewEvent
from penchant.schemas.ratings import NewRating
from penchant.store import events, items, ratings
from penchant.store.database import Database

VIEWERS = 600
NAMED_VIEWERS = {  # the examples' users, with tastes that show in their lists
    "ada": {"Sci-Fi": 1.8, "Crime": 1.4, "Romance": -1.0},
    "ben": {"Comedy": 1.8, "Children": 1.2, "Horror": -1.5},
    "cleo": {"Romance": 1.8, "Comedy": 1.2, "Crime": -1.0},
}
TITLE_WORDS = {
    "Horror": ("Haunted Cursed Howling Hollow Midnight Buried", "Cellar Doll Manor Crypt Lantern Marsh"),
    "Sci-Fi": ("Orbital Quantum Distant Frozen Synthetic Last", "Colony Signal Starship Android Moon Horizon"),
    "Romance": ("Summer Parisian Secret Second Autumn Tender", "Letters Waltz Promise Kiss Wedding Serenade"),
    "Comedy": ("Accidental Clumsy Worst Runaway Unlikely Awkward", "Butler Holiday Roommate Mayor Picnic Intern"),
    "Crime": ("Crooked Stolen Silent Downtown Double Cold", "Alibi Heist Witness Ledger Detective Getaway"),
    "Children": ("Little Brave Flying Curious Magic Sleepy", "Penguin Dragon Treehouse Otter Balloon Badger"),
}
PLOTS = {
    "Horror": "Something stirs in the {}, and nobody who sees it sleeps again.",
    "Sci-Fi": "Light years from home, a lone crew finds the {}.",
    "Romance": "Two strangers fall in love, all because of the {}.",
    "Comedy": "Everything goes wrong for the {}, in front of the whole town.",
    "Crime": "One last job, and the police are closing in on the {}.",
    "Children": "A bedtime adventure with songs, friends and the {}.",
}
STUDIOS = ("Lantern", "Northlight", "Paper Moon", "Red Kite", "Tidewater")
NEW_FILMS = {  # which nobody has rated, and all are looking at today
    "Horror": "Return to the Haunted Manor",
    "Sci-Fi": "The Last Signal II",
    "Comedy": "The Clumsy Butler Abroad",
}
VISITS, HOT_VIEWERS = 1500, 60

Appeals = dict[str, dict[str, float]]  # how much each viewer is drawn to each film


def fill(db: Database) -> Appeals:
    """Viewers have a liking for each genre and era, pick mostly what they like, and rate it from 1 to 5."""
    random = np.random.default_rng(7)
    films = [
        (genre, f"The {first} {second}")
        for genre, (firsts, seconds) in TITLE_WORDS.items()
        for first, second in itertools.product(firsts.split(), seconds.split())
    ]
    ids = [_id_of(title) for _, title in films]
    years = random.integers(1970, 2025, len(films))
    posted = [
        _film(number, genre, title, date(int(year), 1 + number % 12, 1))
        for number, ((genre, title), year) in enumerate(zip(films, years, strict=True))
    ]
    db.write(items.write, posted)

    traits = np.column_stack([*([genre == own for own, _ in films] for genre in TITLE_WORDS), (years - 1997) / 40])
    quality, fame = random.normal(0, 0.45, len(films)), random.normal(0, 0.8, len(films))
    now, rows, appeals = datetime.now(UTC), [], {}
    for user in [*NAMED_VIEWERS, *(f"viewer-{number}" for number in range(len(NAMED_VIEWERS), VIEWERS))]:
        if likes := NAMED_VIEWERS.get(user):
            taste, count = [likes.get(trait, 0) for trait in (*TITLE_WORDS, "era")], 24
        else:
            taste, count = list(random.normal(0, 0.9, size=(traits.shape[1],))), int(random.integers(12, 60))
        liking = traits @ taste + quality
        appeals[user] = 1.2 * liking + fame
        appeal = appeals[user] + random.gumbel(size=len(films))
        for film in np.argsort(-appeal)[:count]:
            stars = np.clip(np.rint(2.9 + 0.8 * liking[film] + random.normal(0, 0.55)), 1, 5)
            when = now - timedelta(days=random.uniform(0, 700))
            rows.append(NewRating(user=user, item=ids[film], rating=float(stars), timestamp=when))
    db.write(ratings.write, [ratings.Batch.of(rows)])
    db.write(events.write, [events.Batch.of(list(_visits(posted, appeals, now)))])
    unnamed = (user for user in appeals if user not in NAMED_VIEWERS)
    return {user: dict(zip(ids, appeals[user].tolist(), strict=True)) for user in unnamed}


def add_new_films(db: Database) -> None:
    """For after training, to show that they need none."""
    now, rows = datetime.now(UTC), []
    for number, (genre, title) in enumerate(NEW_FILMS.items()):
        db.write(items.write, [_film(number, genre, title, now.date() - timedelta(days=number))])
        for viewer in range(len(NAMED_VIEWERS) + number, HOT_VIEWERS, number + 1):
            when = now - timedelta(minutes=viewer)
            rows.append(NewEvent(user=f"viewer-{viewer}", item=_id_of(title), type="view", timestamp=when))
    db.write(events.write, [events.Batch.of(rows)])


def _id_of(title: str) -> str:
    return title.lower().removeprefix("the ").replace(" ", "-")


def _film(number: int, genre: str, title: str, released: date) -> NewItem:
    shop = {"studio": STUDIOS[number % len(STUDIOS)], "price": 2.99 + number % 7, "released": released.isoformat()}
    description = PLOTS[genre].format(" ".join(title.lower().split()[-2:]))
    features = {"genre": [genre], "year": released.year, **shop}
    return NewItem(item=_id_of(title), title=title, description=description, features=features)


def _visits(films: list[NewItem], appeals: dict[str, NDArray[np.float64]], now: datetime) -> Iterator[NewEvent]:
    """A viewer looks at a few films that appeal to them, and may buy one, often with the next of its series."""
    random, viewers = np.random.default_rng(7), list(appeals)[len(NAMED_VIEWERS) :]
    for user in random.choice(viewers, VISITS).tolist():
        seen = np.argsort(-appeals[user] - random.gumbel(size=len(films)))[: random.integers(2, 6)].tolist()
        bought = [seen[-1], seen[-1] ^ 1][: random.choice(3, p=(0.5, 0.2, 0.3))]
        began = now - timedelta(days=random.uniform(0.1, 30))
        for minute, film in enumerate(seen + bought):
            kind, value = ("view", None) if minute < len(seen) else ("purchase", films[film].features["price"])
            yield NewEvent(
                user=user, item=films[film].item, type=kind, value=value, timestamp=began + timedelta(minutes=minute)
            )
