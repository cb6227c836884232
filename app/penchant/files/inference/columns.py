"""Decides what each column of a table holds, or says which option would settle it."""

import re
from dataclasses import dataclass, field

import polars as pl

from penchant.errors import Invalid
from penchant.files import names
from penchant.files.inference.numbers import is_number
from penchant.files.inference.times import CLOCK_ONLY
from penchant.files.table import Table
from penchant.schemas.files import ImportOptions, Kind

SKIP = ("", "-", "_", "skip")
_ROW_IDS = ("id", "ratingid", "reviewid", "rowid", "orderid", "eventid", "sessionid", "transactionid", "recordid")


@dataclass
class Layout:
    roles: dict[str, int] = field(default_factory=dict)
    extras: list[int] = field(default_factory=list)  # features, or context
    unused: list[int] = field(default_factory=list)  # left out without the user's saying so
    skipped: list[int] = field(default_factory=list)


def lay_out(table: Table, kind: Kind, options: ImportOptions) -> Layout:
    if options.context and kind != "ratings":
        raise Invalid(f"--context is for ratings; the other columns of {kind} become features by themselves")
    layout = Layout()
    if options.columns:
        _as_told(table, kind, options.columns, layout)
    elif not table.headed:
        _by_position(table, kind, layout)
    layout.extras = [_find(table, name, "--context") for name in dict.fromkeys(options.context)]
    if taken := set(layout.extras) & {*layout.roles.values(), *layout.skipped}:
        raise Invalid(f"--context: the column {table.names[min(taken)]!r} has another use")
    _by_name(table, kind, layout)
    if missing := [role for role in names.REQUIRED[kind] if role not in layout.roles]:
        raise Invalid(_describe_missing(table, kind, missing))
    rest = [column for column in _free(table, layout) if table.names[column] or _has_values(table, column)]
    if kind == "ratings":
        layout.unused = rest
    else:  # a column without a name is a row number that came along
        layout.extras = [
            column for column in rest if not re.match(r"(Unnamed: \d+|__index_level.*)?$", table.names[column])
        ]
        layout.unused = [column for column in rest if column not in layout.extras]
    kept = [table.names[column] for column in layout.extras]
    if twice := next((name for name in kept if kept.count(name) > 1), None):
        raise Invalid(f"two columns are named {twice!r}; name every column in order with --columns")
    return layout


def _free(table: Table, layout: Layout) -> list[int]:
    taken = {*layout.roles.values(), *layout.extras, *layout.skipped}
    return [column for column in range(len(table.names)) if column not in taken]


def _has_values(table: Table, column: int) -> bool:
    return table.first(column, table.text(column).is_not_null()) is not None


def _listing(table: Table) -> str:
    return ", ".join(name[:40] for name in table.names[:30]) + ", …" * (len(table.names) > 30)


def _find(table: Table, name: str, option: str) -> int:
    exact = [at for at, own in enumerate(table.names) if own == name]
    found = exact or [at for at, own in enumerate(table.names) if names.plain(own) == names.plain(name)]
    found = found or [at for at in range(len(table.names)) if str(at + 1) == name]
    if len(found) != 1:
        raise Invalid(f"{option}: {len(found) or 'no'} columns are named {name!r}; the file has {_listing(table)}")
    return found[0]


def _as_told(table: Table, kind: Kind, entries: list[str], layout: Layout) -> None:
    roles = names.roles(kind)
    if any("=" in entry for entry in entries):
        for role, _, name in (map(str.strip, entry.partition("=")) for entry in entries):
            if role not in (*roles, "skip"):
                raise Invalid(f"--columns: write FIELD=COLUMN, where FIELD is {', '.join(roles)} or skip; not {role!r}")
            column = _find(table, name, "--columns")
            if role == "skip":
                layout.skipped.append(column)
            elif column in layout.roles.values() and kind == "ratings":
                raise Invalid(f"--columns: the column {name!r} is named twice")
            else:
                layout.roles[role] = column
        return
    if len(entries) > len(table.names):
        raise Invalid(f"--columns names {len(entries)} columns, and the file has {len(table.names)}")
    if table.headed and set(entries) <= set(table.names) and entries[0] not in roles and "user" not in entries:
        layout.roles = dict(zip(roles, map(table.names.index, entries), strict=False))  # the file's own names
        return
    layout.skipped = [at for at in range(len(table.names)) if at >= len(entries) or entries[at] in SKIP]
    for column, name in enumerate(entries):
        if name in roles and layout.roles.setdefault(name, column) != column:
            raise Invalid(f"--columns: {name} is there twice")
        if name in roles and (usual := _surely(table.names[column], kind)) not in (None, name):
            raise Invalid(
                f"--columns goes by position, and would take the column of the {usual} for the {name}; if that is"
                f" meant, write {name}={table.names[column]}, and so on"
            )
        if name not in SKIP and (name not in roles or not table.headed):
            table.names[column] = name


def _by_position(table: Table, kind: Kind, layout: Layout) -> None:
    """Without a header, the order of MovieLens, unless the values speak against it."""
    filled = [column for column in range(len(table.names)) if _has_values(table, column)]
    layout.skipped = [column for column in range(len(table.names)) if column not in filled]
    if kind == "ratings":
        layout.roles = dict(zip(("user", "item", "rating", "timestamp"), filled, strict=False))
        if doubt := _doubt(table, filled):
            raise Invalid(f"the file has no header, and {doubt}")
        return
    layout.roles = dict(zip(names.REQUIRED[kind], filled, strict=False))
    worded = (at for at in filled[1:] if not table.every(at, is_number(table.text(at))))
    if kind == "items" and (title := next(worded, None)) is not None:
        layout.roles["title"] = title
        if len(filled) == 3:
            other = filled[2] if title == filled[1] else filled[1]
            if table.first(other, table.text(other).str.contains("|", literal=True)):
                table.names[other] = "genres"


def _doubt(table: Table, filled: list[int]) -> str | None:
    settle = "name the columns in order, as in --columns user,item,rating,timestamp, with - for one to leave out"
    if len(filled) not in (3, 4):
        other = " If it lists items or users, pass --kind" if len(filled) < 3 else ""
        return f"its {len(filled)} columns cannot be told apart; {settle}.{other}"
    first, second, rating, *time = (table.text(column) for column in filled)
    if table.first(filled[2], is_number(rating)) is None:
        third = table.first(filled[2], rating.is_not_null())
        return f"its third column is not ratings ({third}); {settle}. If it lists items or users, pass --kind"
    for cell in time:
        small = cell.str.replace(",", ".").cast(pl.Float64, strict=False).abs() <= 10
        if table.first(filled[3], ~cell.is_in(["0", "0.0"])) and table.every(filled[3], small):
            return f"its third and fourth columns could each be the rating; {settle}"
    reviewer = r"^A[0-9A-Z]{9,27}$"  # Amazon's review sets come in both orders
    if table.every(filled[0], first.str.contains(r"^[0-9B][0-9A-Z]{9}$")) and table.first(
        filled[1], second.str.contains(reviewer)
    ):
        order = ",".join(("item", "user", "rating", "timestamp")[: len(filled)])
        return f"its first column looks like Amazon's item ids; if so, pass --columns {order}"
    return None


def _by_name(table: Table, kind: Kind, layout: Layout) -> None:
    told = bool(layout.roles)
    found: dict[str, list[tuple[int, int]]] = {}
    for column in _free(table, layout):
        role, rank = names.meaning(table.names[column], kind)
        if role and role not in layout.roles and _could_hold(table, column, role, rank):
            found.setdefault(role, []).append((rank, column))
    for role, candidates in found.items():
        best = [column for rank, column in candidates if rank == min(candidates)[0]]
        if len(best) > 1:
            one, other = (table.names[column] for column in best[:2])
            settle = f"pass --columns {role}={one}" if one != other else "name every column in order with --columns"
            raise Invalid(f"the columns {one!r} and {other!r} could each be the {role}; {settle}")
        layout.roles[role] = best[0]
    if kind == "ratings":
        _join_clock(table, layout)
        _complete(table, layout)
    elif not told and {"user", "item", "rating"} <= {_surely(name, "ratings") for name in table.names}:
        role = names.REQUIRED[kind][0]
        name = table.names[layout.roles[role]]
        raise Invalid(f"the file looks like ratings; leave out --kind, or else pass --columns {role}={name}")


def _surely(name: str, kind: Kind) -> str | None:
    """The field that a column's name stands for beyond doubt."""
    role, rank = names.meaning(name, kind)
    return None if rank else role


def _could_hold(table: Table, column: int, role: str, rank: int) -> bool:
    """`Time` may hold Weekend, and `features` may be just one more feature."""
    text = table.text(column)
    if role == "timestamp" and rank:
        return table.first(column, text.str.contains(r"\d") & ~text.str.contains(CLOCK_ONLY)) is not None
    if role in ("context", "features"):
        return table.first(column, text.str.starts_with("{")) is not None or not _has_values(table, column)
    return True


def _join_clock(table: Table, layout: Layout) -> None:
    """A date in one column, and its time of day in another."""
    if (dates := layout.roles.get("timestamp")) is None or _surely(table.names[dates], "ratings"):
        return
    for column in _free(table, layout):
        if names.plain(table.names[column]) == "time" and table.every(
            column, table.text(column).str.contains(CLOCK_ONLY)
        ):
            layout.roles["time of day"] = column


def _complete(table: Table, layout: Layout) -> None:
    """Takes an id of an unusual name, where only one column can be it."""
    roles, free = layout.roles, _free(table, layout)
    missing = [role for role in ("user", "item") if role not in roles]
    if len(missing) == 1 and "rating" in roles:
        plain = {column: names.plain(table.names[column]) for column in free}
        unknown = [column for column, name in plain.items() if name and name not in _ROW_IDS]
        ids = [column for column in unknown if re.search(r"([\W_]id|Id|ID)$", table.names[column])]
        usual = [column for column in unknown if column == ("user", "item").index(missing[0]) and roles["rating"] == 2]
        if len(likely := ids or usual) == 1:
            roles[missing[0]] = likely[0]


def _describe_missing(table: Table, kind: Kind, missing: list[str]) -> str:
    example = ",".join(f"{role}=COLUMN" for role in missing)
    message = f"found no column for the {' or the '.join(missing)} among {_listing(table)}; pass --columns {example}"
    usual = {names.meaning(name, "ratings")[0] for name in table.names}
    if kind == "ratings" and len(other := usual & {"user", "item"}) < 2:
        return f"{message}, or --kind {other.pop() if other else 'item'}s if the file is a list of those"
    return message
