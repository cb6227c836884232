"""Tells a column of lists, such as `Drama, Romance`, from one of names or prose, and splits its cells."""

import ast
import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import polars as pl
from pydantic_core import from_json

from penchant.files.inference.nested import Unreadable
from penchant.files.inference.numbers import is_number
from penchant.files.table import Column

# Patterns, the surest first. A cell is split by the first of its column's separators that it has.
LITERAL = r"""(?s)^(\[\s*(["'\[{].*)?\]|\{\s*(["'].*)?\}|\('.*',?\))$"""
ENCLOSED = r"(?s)^(\[.*\]|\{.*\})$"
SEPARATORS = PIPE, SEMICOLON, LINE_BREAK, COMMA, SLASH = r"\|", "[;；]", r"\r?\n", "[,，、]", "/"

SAMPLE = 5000  # cells that are weighed: more is surer, and slower
LONGEST_LABEL = 5  # words; parts that are often longer are prose
SHUFFLED = 0.1  # the least share of labels that move about within their cells; less would split some addresses too

_QUOTED = """(?:'[^']*'|"[^"]*")"""
_NOT_WITHIN_A_LABEL = r"(?!\s*(?:Jr|Sr|Inc|Ltd|LLC)\b|[^()]{0,200}\))"
_WORDS = {  # what the words of a column's name say about it
    "labels": "genre genres tag tags keyword keywords labels categories subject subjects topic topics theme themes"
    " interests language languages countries colors colours sizes platforms ingredients amenities skills styles moods"
    " types cuisine cuisines hobbies materials",
    "people": "author authors director directors writer writers actor actors cast stars artist artists creator"
    " creators",
    "prose": "title subtitle description desc summary synopsis overview plot storyline review comment comments text"
    " body bio about tagline headline abstract",
    "single": "address location city place publisher brand company url link image path date note notes",
}
_HINTS = {word: hint for hint, words in _WORDS.items() for word in words.split()}


def separators_of(column: Column, is_list: bool | None) -> list[str]:
    """What parts the column's lists; nothing if it has none. `is_list` is what the user said, if anything."""
    if is_list is False:
        return []
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name).lower())
    hint = next((_HINTS[word] for word in reversed(words) if word in _HINTS), "single" if "name" in words else None)
    strings, patterns = column.string, (LITERAL, ENCLOSED, *SEPARATORS)
    bare = pl.when(~strings.str.contains(f"{LITERAL}|{ENCLOSED}")).then(strings)
    has = [bare.str.contains(pattern) for pattern in SEPARATORS]
    has_first = [pl.all_horizontal(own, *(~surer for surer in has[:at])) for at, own in enumerate(has)]
    filled, *counts = column.table.count(
        strings.is_not_null(), strings.str.contains(LITERAL), strings.str.contains(ENCLOSED), *has_first
    )
    count = dict(zip(patterns, counts, strict=True))
    found = []
    if 0 < count[ENCLOSED] == filled or (count[LITERAL] and hint != "prose") or is_list:
        found = [LITERAL, ENCLOSED]
    elif hint == "labels" and count[ENCLOSED]:
        found = [ENCLOSED]
    if not is_list and (hint == "prose" or (count[COMMA] and column.every(is_number(column.text)))):
        return found
    for separator, first in zip(SEPARATORS, has_first, strict=True):
        # Where a surer separator is the usual one, this one is part of the labels.
        if count[separator] >= max(1, sum(count[surer] for surer in found if surer in SEPARATORS)) and (
            is_list or _are_lists(_sample(column, first, separator), separator, hint, count[separator] / filled)
        ):
            found.append(separator)
    return found


def members(text: str, separators: Sequence[str], name: str) -> Any:
    """A cell's list, or for a literal whatever it holds."""
    separator = next((pattern for pattern in separators if re.search(pattern, text)), None)
    if separator in (LITERAL, ENCLOSED):
        return _unbracketed(text, name)
    if LITERAL in separators and re.match(r"""[\[{]\s*["'{]""", text):
        return Unreadable(name, "has a bracket that is not closed")
    parts = re.split(separator + _NOT_WITHIN_A_LABEL * (separator != PIPE), text) if separator else [text]
    return [member for part in parts if (member := part.strip())]


def _unbracketed(text: str, name: str) -> Any:
    if re.fullmatch(rf"\[{_QUOTED}(\s+{_QUOTED})+\]", text):  # as NumPy prints an array; Python would join the strings
        return [member[1:-1] for member in re.findall(_QUOTED, text)]
    if re.match(LITERAL, text) or not re.search(r"[^\W\deE]", text):
        for parse in from_json, ast.literal_eval:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                value = parse(text)
                return sorted(value, key=str) if type(value) is set else list(value) if type(value) is tuple else value
    if re.match(r"""\[\s*\{|\{\s*["'][^"']*["']\s*:""", text):
        return Unreadable(name, "looks like JSON, and is not valid")
    if text[-1] in text[1:-1]:  # the brackets at its ends are not a pair
        return [text]
    parts = next(csv.reader([" ".join(text[1:-1].split())], skipinitialspace=True), [])
    return [member for part in parts if (member := part.strip())]


def _sample(column: Column, has_it: pl.Expr, separator: str) -> list[list[str]]:
    """Split cells from the first chunk that has the separator: some that have it, and some that do not."""
    for chunk in column.table.frames({column.key}):
        cells = chunk.select(text=column.string, has_it=has_it).drop_nulls()
        if cells["has_it"].any():
            chosen = cells.group_by("has_it").head(SAMPLE)["text"]
            return [labels for cell in chosen if (labels := members(cell, [separator], column.name))]
    return []


def _are_lists(cells: Sequence[list[str]], separator: str, hint: str | None, share: float) -> bool:
    """`share` is that of the column's cells that have the separator."""
    several = [labels for labels in cells if len(labels) > 1]
    parts = [label for labels in several for label in labels]
    is_wordy = 5 * sum(len(label.split()) > LONGEST_LABEL for label in parts) >= max(len(parts), 1)
    if separator == PIPE:  # which prose seldom has
        return not is_wordy or share > 0.2
    if is_wordy or not parts or hint == "single":
        return False
    if hint == "labels" and separator != SLASH:  # a slash is often part of a label, as in Hip-Hop/Rap
        return True
    if hint == "people":  # `Tom Hanks, Tim Allen` is two, and `Hanks, Tom` is one
        full_names = sum(all(re.search(r" \S\S+$(?<!\b\w\.)", label) for label in labels) for labels in several)
        return separator in (SEMICOLON, LINE_BREAK) or 3 * full_names >= len(several)
    if 2 * sum(not re.search(r"[^\W\d]", label) for label in parts) > len(parts):  # numbers and dates
        return False
    # A label can end a list or stand earlier in it. The parts of an address, a path or a name keep their places.
    last = Counter(labels[-1] for labels in cells)
    earlier = Counter(label for labels in several for label in labels[:-1])
    return (last & earlier).total() >= SHUFFLED * len(parts)
