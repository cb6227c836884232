"""Made-up films and viewers for `penchant serve --demo`."""

import itertools
from datetime import UTC, datetime, timedelta

import numpy as np

from penchant.schemas.catalogue import NewItem
from penchant.schemas.ratings import NewRating
from penchant.store import items, ratings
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


def fill(db: Database) -> None:
    """Viewers have a liking for each genre and era, pick mostly what they like, and rate it from 1 to 5."""
    random = np.random.default_rng(7)
    films = [
        (genre, f"The {first} {second}")
        for genre, (firsts, seconds) in TITLE_WORDS.items()
        for first, second in itertools.product(firsts.split(), seconds.split())
    ]
    ids = [title.lower().removeprefix("the ").replace(" ", "-") for _, title in films]
    years = random.integers(1970, 2025, len(films))
    posted = [
        NewItem(item=item, title=title, features={"genre": [genre], "year": int(year)})
        for item, (genre, title), year in zip(ids, films, years, strict=True)
    ]
    db.write(items.write, posted)

    traits = np.column_stack([*([genre == own for own, _ in films] for genre in TITLE_WORDS), (years - 1997) / 40])
    quality, fame = random.normal(0, 0.45, len(films)), random.normal(0, 0.8, len(films))
    now, rows = datetime.now(UTC), []
    for user in [*NAMED_VIEWERS, *(f"viewer-{number}" for number in range(len(NAMED_VIEWERS), VIEWERS))]:
        if likes := NAMED_VIEWERS.get(user):
            taste, count = [likes.get(trait, 0) for trait in (*TITLE_WORDS, "era")], 24
        else:
            taste, count = list(random.normal(0, 0.9, size=(traits.shape[1],))), int(random.integers(12, 60))
        liking = traits @ taste + quality
        appeal = 1.2 * liking + fame + random.gumbel(size=len(films))
        for film in np.argsort(-appeal)[:count]:
            stars = np.clip(np.rint(2.9 + 0.8 * liking[film] + random.normal(0, 0.55)), 1, 5)
            when = now - timedelta(days=random.uniform(0, 700))
            rows.append(NewRating(user=user, item=ids[film], rating=float(stars), timestamp=when))
    db.write(ratings.write, [ratings.Batch.of(rows)])


def calls(url: str, keyed: bool) -> str:
    curl = 'curl -H "Authorization: Bearer $PENCHANT_ADMIN_KEY"' if keyed else "curl"
    post = "-H 'Content-Type: application/json' -d"
    return f"""
Penchant is serving made-up films. Rate a few in your browser at {url}/console/try, or try these:

  # What should ada watch, and why?
  {curl} '{url}/recommend/ada?n=3&explain=true'

  # A newcomer rates one film, and the very next list reflects it.
  {curl} {url}/ratings {post} '{{"user": "you", "item": "haunted-manor", "rating": 5}}'
  {curl} '{url}/recommend/you?n=3'

  # A predicted rating with its interval, and similar films.
  {curl} '{url}/predict?user=you&item=cursed-doll'
  {curl} '{url}/similar/orbital-colony?n=3'

Every route is described at {url}/docs. Ctrl-C stops the demo and deletes its data.
"""
