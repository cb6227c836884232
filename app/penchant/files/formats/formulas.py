"""Escapes text in an exported CSV file against formula injection, and against the trimming of cells.

An apostrophe goes before text that starts like a formula or with a space, or that looks like a rewritten number, and
after text that ends with a space. Text that looks escaped already gets one more, so that `unguard` is exact.
"""

import polars as pl

ROUNDED = r"\d(?:\.\d+)?E\+\d\d"  # how a spreadsheet saves a long number
WHOLE_FLOAT = r"\d{1,15}\.0"  # how a whole number is saved from a column of floats
_START = rf"'*(?:[=+\-@＝＋－＠\s]|$|{ROUNDED}$|{WHOLE_FLOAT}$)"
_END = r"\s'*"


def guard(text: pl.Expr) -> pl.Expr:
    return text.str.replace(f"^({_START})", "'${1}").str.replace(f"({_END})$", "${1}'")


def unguard(cells: pl.Series) -> pl.Series:
    """Also reads `="007"`, by which other programs keep the zeros."""
    if not cells.str.contains("['=]").any():
        return cells
    cells = cells.str.replace(r'^="([^"]*)"$', "${1}")
    return cells.str.replace(f"({_END})'$", "${1}").str.replace(f"^'({_START})", "${1}")
