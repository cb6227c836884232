"""Tells a column of lists, such as `Drama, Romance`, from one of names or prose, and splits its cells."""

import ast
import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from penchant.files.inference.nested import Unreadable
from penchant.files.table import Column

BRACKETS = "[]"  # in place of a separator: the cells are literals, such as ["a", "b"] or {a,b}
SEPARATORS = {  # the surest first
    "|": r"\|",
    ";": r"[;；]",
    "\n": r"\r?\n",
    ",": r"[,，、]",
    "/": r"/",
}
SAMPLE = 5000  # cells that are weighed: more is surer, and slower
LONGEST_LABEL = 5  # words; parts that are mostly longer are prose
SHUFFLED = 0.1  # the least share of labels that move about within their cells; less would split some addresses too

_LITERAL = r"""(?s)^(\[\s*(["'\[{].*)?\]|\{\s*(["'].*)?\}|\('.*',?\))$"""
_QUOTED = """(?:'[^']*'|"[^"]*")"""
_ENCLOSED = r"(?s)^(\[.*\]|\{.*\})$"
_NO_SUFFIX = r"(?!\s*(?:Jr|Sr|Inc|Ltd|LLC)\b)"
# What the words of a column's name say about it.
_LABELS = (
    "genre genres tag tags keyword keywords labels categories subjects topics themes interests languages countries"
)
_LABELS += " colors colours sizes platforms ingredients amenities skills styles moods types cuisines hobbies materials"
_PEOPLE = "author authors director directors writer writers actor actors cast stars artist artists creator creators"
_TEXT = (
    "title name description desc summary synopsis overview plot review comment comments text body bio about note notes"
)
_TEXT += " tagline headline abstract address location city place publisher brand company url link image path date"


def separator_of(column: Column, is_list: bool | None) -> str | None:
    """What parts the column's lists, or None if it has none. `is_list` is what the user said, if anything."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name).lower())
    hint = next((kind for word in reversed(words) for kind in (_LABELS, _PEOPLE, _TEXT) if word in kind.split()), None)
    if is_list is False:
        return None
    strings = column.string
    filled, literals, enclosed, *counts = column.table.count(
        strings.is_not_null(), *map(strings.str.contains, (_LITERAL, _ENCLOSED, *SEPARATORS.values()))
    )
    if hint is _TEXT and not is_list:
        return BRACKETS if literals and enclosed == filled else None
    if literals or 0 < enclosed == filled:
        return BRACKETS
    for separator in (separator for separator, count in zip(SEPARATORS, counts, strict=True) if count):
        if is_list or separator == "|" or _are_lists(_sample(column, separator), separator, hint):
            return separator
    return "|" if is_list else None


def members(text: str, separator: str, name: str) -> Any:
    """A cell's list, or for a literal whatever it holds."""
    if separator != BRACKETS:
        return [member for part in re.split(SEPARATORS[separator] + _NO_SUFFIX, text) if (member := part.strip())]
    if not re.match(_ENCLOSED, text) and not re.match(_LITERAL, text):
        cut_short = re.match(r"""[\[{]\s*["'{]""", text)
        return Unreadable(name, "has a bracket that is not closed") if cut_short else members(text, "|", name)
    if re.fullmatch(rf"\[{_QUOTED}(\s+{_QUOTED})+\]", text):  # as NumPy prints an array; Python would join the strings
        return [member[1:-1] for member in re.findall(_QUOTED, text)]
    if re.match(_LITERAL, text) or not re.search(r"[^\W\deE]", text):
        for parse in from_json, ast.literal_eval:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                value = parse(text)
                return (
                    sorted(value, key=str) if isinstance(value, set) else list(value) if type(value) is tuple else value
                )
    if re.match(r"""\[\s*\{|\{\s*["'][^"']*["']\s*:""", text):
        return Unreadable(name, "looks like JSON, and is not valid")
    parts = next(csv.reader([" ".join(text[1:-1].split())], skipinitialspace=True), [])
    return [member for part in parts if (member := part.strip())]


def _sample(column: Column, separator: str) -> list[list[str]]:
    """The split cells of the first chunk that has the separator, and above all those that do."""
    for chunk in column.table.frames({column.key}):
        cells = chunk.select(column.string).to_series().drop_nulls()
        if (parted := cells.str.contains(SEPARATORS[separator])).any():
            chosen = *cells.filter(parted).head(SAMPLE), *cells.filter(~parted).head(SAMPLE)
            return [labels for cell in chosen if (labels := members(cell, separator, column.name))]
    return []


def _are_lists(cells: Sequence[list[str]], separator: str, hint: str | None) -> bool:
    several = [labels for labels in cells if len(labels) > 1]
    parts = [label for labels in several for label in labels]
    if 5 * sum(len(label.split()) > LONGEST_LABEL for label in parts) >= len(parts):
        return False
    if hint is _LABELS and separator != "/":  # a slash is often part of a label, as in Hip-Hop/Rap
        return True
    if hint is _PEOPLE:  # `Tom Hanks, Tim Allen` is two, and `Hanks, Tom` is one
        full_names = sum(all(" " in label for label in labels) for labels in several)
        return separator in ";\n" or 5 * full_names >= 4 * len(several)
    if 2 * sum(not re.search(r"[^\W\d]", label) for label in parts) > len(parts):  # numbers and dates
        return False
    # A label can end a list or stand earlier in it. The parts of an address, a path or a name keep their places.
    last = Counter(labels[-1] for labels in cells)
    earlier = Counter(label for labels in several for label in labels[:-1])
    return (last & earlier).total() >= SHUFFLED * len(parts)
