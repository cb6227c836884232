"""Keeps text in a CSV file as it is: safe from spreadsheets that would run it, and from the trimming of cells.

An apostrophe goes before text that starts like a formula or with a space, or that looks like a rewritten number, and
after text that ends with a space. Text that looks guarded already gets one more, so that it can be undone exactly.
"""

import polars as pl

SHORTENED = r"\d(?:\.\d+)?E\+\d\d"  # how a spreadsheet saves a long number
FLOATED = r"\d{1,15}\.0"  # how a whole number is saved from a column of floats
_START = rf"'*(?:[=+\-@＝＋－＠\s]|$|{SHORTENED}$|{FLOATED}$)"
_END = r"\s'*"


def guard(text: pl.Expr) -> pl.Expr:
    return text.str.replace(f"^({_START})", "'${1}").str.replace(f"({_END})$", "${1}'")


def unguard(cells: pl.Series) -> pl.Series:
    """Also reads `="007"`, by which other programs keep the zeros."""
    if not cells.str.contains("['=]").any():
        return cells
    cells = cells.str.replace(r'^="([^"]*)"$', "${1}")
    return cells.str.replace(f"({_END})'$", "${1}").str.replace(f"^'({_START})", "${1}")
