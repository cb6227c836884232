"""Finds items by their titles, whatever the case, accents, punctuation and articles."""

import unicodedata
from typing import Any

from sqlalchemy import ColumnElement, and_, case, func, true

from penchant.store.tables import items

MOST_WORDS = 20
MINOR_WORDS = {"the", "a", "an", "and", "&"}


def searchable(item: str, title: str | None) -> str:
    """What `items.search` holds. Minor words come last, so that “The Game” and “Game, The” start alike."""
    words = [_without_punctuation(word, "") for word in _fold((title or "").strip() or item).split()]
    return " ".join(sorted(words, key=MINOR_WORDS.__contains__))


def matching(text: str) -> ColumnElement[bool]:
    """A title has lost its punctuation and the text is split at its own, so `spider-man` finds all three spellings."""
    split = (_without_punctuation(word, " ").split() for word in _fold(text).split())
    parts = _major(" ".join(("" if max(map(len, own)) == 1 else " ").join(own) for own in split))  # E.T. is one word
    return and_(true(), *(items.c.search.contains(part, autoescape=True) for part in parts)) | _is_id(text)


def closest_first(text: str) -> list[ColumnElement[Any]]:
    """The item with this id, titles that start with the text, those with a word that does, then the rest."""
    title, phrase = items.c.search + " ", " ".join(_major(searchable(text, None)))
    closeness = case(
        (_is_id(text), 0),
        (title.startswith(f"{phrase} ", autoescape=True), 1),
        (title.startswith(phrase, autoescape=True), 2),
        (title.contains(f" {phrase}", autoescape=True), 3),
        else_=4,
    )
    return [closeness, func.length(items.c.search), items.c.key]


def _is_id(text: str) -> ColumnElement[bool]:
    return items.c.id.in_([text, text.strip()])


def _major(text: str) -> list[str]:
    words = text.split()[:MOST_WORDS]
    return [word for word in words if word not in MINOR_WORDS] or words


def _without_punctuation(word: str, filler: str) -> str:
    """A word that is nothing else stays as it is."""
    if word.isalnum():
        return word
    is_mark = (char in "`ʼ" or (unicodedata.category(char)[0] == "P" and char not in "%#") for char in word)
    kept = "".join(filler if mark else char for char, mark in zip(word, is_mark, strict=True))
    return kept if kept.strip() else word


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    plain = unicodedata.normalize("NFKD", text.replace("´", "'").casefold())
    return "".join(char for char in plain if not unicodedata.combining(char))
