"""Keeps text in a CSV file as it is: safe from spreadsheets that would run it, and from the trimming of cells.

An apostrophe goes before text that starts like a formula or with a space, and after text that ends with a space. Text
that looks guarded already gets one more, so that the two steps undo each other exactly.
"""

import polars as pl

SHORTENED = r"\d(?:\.\d+)?E\+\d\d"  # how a spreadsheet saves a long number
_START = rf"'*(?:[=+\-@＝＋－＠\s]|$|{SHORTENED}$)"
_END = r"\s'*"


def guard(text: pl.Expr) -> pl.Expr:
    return text.str.replace(f"^({_START})", "'${1}").str.replace(f"({_END})$", "${1}'")


def unguard(cell: pl.Expr) -> pl.Expr:
    """Also reads `="007"`, by which other programs keep the zeros."""
    cell = cell.str.replace(r'^="([^"]*)"$', "${1}")
    return cell.str.replace(f"({_END})'$", "${1}").str.replace(f"^'({_START})", "${1}")
