"""Decides which field each column of a table holds, or says which option would settle it."""

import re

from penchant.errors import Invalid
from penchant.files import names
from penchant.files.inference import namesakes
from penchant.files.inference.numbers import as_float, is_number
from penchant.files.inference.times import CLOCK_ONLY
from penchant.files.table import Column, Table
from penchant.schemas.files import LOGS, ImportOptions, Kind

_SKIP = ("", "-", "_", "skip")
_ROW_NUMBERS = r"(Unnamed: \d+|__index_level.*)?$"  # the names under which pandas saves its index
_LIKE_A_TIME = r"^(\d{4}[-/]\d\d?[-/]\d|\d\d?[-/.]\d\d?[-/.]\d\d|1\d{9}(\d{3}|\.\d+)?$)"
_LIKE_A_VECTOR = r"^[\[({]\s*[-+.\d]|^[-+.\d][-+.\deE]*[\s,;|]+[-+.\d]"
LONGEST_LABEL = 80  # characters; a `summary` or `body` that is never longer is a feature, which filters can use
_VISIT_IDS = ("anonymousid", "deviceid", "cookieid", "messageid")
_ROW_IDS = ("id", "ratingid", "reviewid", "rowid", "orderid", "eventid", "sessionid", "transactionid", "recordid")


class Layout:
    """The use of every column: by the options first, then by the header, or by position if there is none."""

    def __init__(self, table: Table, kind: Kind, options: ImportOptions) -> None:
        if options.context and kind != "ratings":
            raise Invalid(f"--context is for ratings; a file of {kind} has no use for it")
        self._table, self._columns, self._kind = table, table.columns, kind
        self.fields: dict[str, Column] = {}
        self.skipped: list[Column] = []  # left out at the user's wish, or empty
        if any("=" in entry for entry in options.columns):
            self._by_pairs(options.columns)
        elif options.columns:
            self._by_list(options.columns)
        elif not table.has_header:
            self._by_position()
        self.extras = [self._find(name, "--context") for name in dict.fromkeys(options.context)]  # features, or context
        for column in self._columns:
            if column in self.extras and column in (*self.fields.values(), *self.skipped):
                raise Invalid(f"--context: the column {column.name!r} has another use")
        told = set(self.fields)
        self._by_name()
        self._require_fields()
        if kind not in LOGS:
            self.extras = [column for column in self._free() if not re.match(_ROW_NUMBERS, column.name)]
        self.unused = [column for column in self._free() if column.name or column.first()]  # left out by default
        kept = [column.name for column in self.extras]
        if twice := next((name for name in kept if kept.count(name) > 1), None):
            raise Invalid(f"two columns are named {twice!r}; name every column in order with --columns")
        self.holds_lists = dict.fromkeys(self.extras if kind == "ratings" else (), False)  # a context has none
        for option, listed, is_list in ("--lists", options.lists, True), ("--text", options.text, False):
            self.holds_lists = {self._find(name, option): is_list for name in listed} | self.holds_lists
        for field in ("item", "user") if kind in LOGS else ():
            column = self.fields[field]
            if field not in told and not names.normalised(column.name).endswith("id"):
                namesakes.check(field, column, [other for other in self.unused if _may_describe(other, field)])

    def _free(self) -> list[Column]:
        taken = {*self.fields.values(), *self.extras, *self.skipped}
        return [column for column in self._columns if column not in taken]

    def _listing(self) -> str:
        return ", ".join(column.name[:40] for column in self._columns[:30]) + ", …" * (len(self._columns) > 30)

    def _find(self, name: str, option: str) -> Column:
        found = [column for column in self._columns if column.name == name]
        found = found or [column for column in self._columns if names.normalised(column.name) == names.normalised(name)]
        found = found or [column for column in self._columns if str(column.position + 1) == name]
        if len(found) != 1:
            raise Invalid(f"{option}: {len(found) or 'no'} columns are named {name!r}; the file has {self._listing()}")
        return found[0]

    def _by_pairs(self, entries: list[str]) -> None:
        """As in `--columns user=reader,skip=notes`."""
        known = names.FIELDS[self._kind]
        for field, _, name in (map(str.strip, entry.partition("=")) for entry in entries):
            if field not in (*known, "skip"):
                choices = f"{', '.join(known)} or skip"
                raise Invalid(f"--columns: write FIELD=COLUMN, where FIELD is {choices}; not {field!r}")
            column = self._find(name, "--columns")
            if field == "skip":
                self.skipped.append(column)
            elif column in self.fields.values() and self._kind in LOGS:
                raise Invalid(f"--columns: the column {name!r} is named twice")
            elif f"{field} detail" in self.fields:
                raise Invalid(f"--columns: the {field} can be made of two columns, but not of more")
            else:  # a second column for an id completes it, as a year does a title
                self.fields[f"{field} detail" if field in ("user", "item") and field in self.fields else field] = column

    def _by_list(self, entries: list[str]) -> None:
        """As in `--columns item,user,-,rating`; or else the header's own names, in the order of the fields."""
        known, header = names.FIELDS[self._kind], {column.name: column for column in reversed(self._columns)}
        if len(entries) > len(self._columns):
            raise Invalid(f"--columns names {len(entries)} columns, and the file has {len(self._columns)}")
        if self._table.has_header and set(entries) <= set(header) and entries[0] not in known and "user" not in entries:
            self.fields = {field: header[name] for field, name in zip(known, entries, strict=False)}
            return
        self.skipped = self._columns[len(entries) :]
        for column, name in zip(self._columns, entries, strict=False):
            if name in known and self.fields.setdefault(name, column) != column:
                raise Invalid(f"--columns: {name} is there twice")
            if name in known and (usual := _certain_field(column, self._kind)) not in (None, name):
                raise Invalid(
                    f"--columns goes by position, and would take the column of the {usual} for the {name}; if that is"
                    f" meant, write {name}={column.name}, and so on"
                )
            if name in _SKIP:
                self.skipped.append(column)
            elif name not in known or not self._table.has_header:
                column.name = name

    def _by_position(self) -> None:
        """Assumes the order of MovieLens's files, unless the values speak against it."""
        self.skipped = [column for column in self._columns if not column.first()]
        filled = [column for column in self._columns if column not in self.skipped]
        order = list(names.FIELDS[self._kind])[:4] if self._kind in LOGS else names.REQUIRED[self._kind]
        self.fields = dict(zip(order, filled, strict=False))
        if self._kind == "ratings" and (doubt := _doubt_about_order(filled)):
            raise Invalid(f"the file has no header, and {doubt}")
        if self._kind == "events" and (len(filled) > 4 or any(c.first(c.matches(r"^\d|\d{4}")) for c in filled[2:3])):
            fix = "name the columns in order, as in --columns user,item,timestamp, with - for one to leave out"
            raise Invalid(f"the file has no header, and is not plainly user, item, type and timestamp; {fix}")
        worded = (column for column in filled[1:] if not column.every(is_number(column.text)))
        if self._kind == "items" and (title := next(worded, None)):
            self.fields["title"] = title
            others = [column for column in filled[1:] if column != title]
            if len(others) == 1 and others[0].first(others[0].matches(r"\|")):
                others[0].name = "genres"
        elif self._kind == "items" and len(filled) > 2:
            fix = "leave out --kind if it is, or else name its columns with --columns"
            raise Invalid(f"the file has no header and only numbers beside its ids, so it looks like ratings; {fix}")

    def _by_name(self) -> None:
        found: dict[str, dict[int, list[Column]]] = {}
        for column in self._free():
            field, rank = names.meaning(column.name, self._kind)
            if field and field not in self.fields and _could_hold(column, field, rank):
                found.setdefault(field, {}).setdefault(rank, []).append(column)
        by_name_alone = not self.fields
        for field, by_rank in found.items():
            self.fields[field], *rivals = by_rank[min(by_rank)]
            if rivals:
                one, other = self.fields[field].name, rivals[0].name
                fix = f"pass --columns {field}={one}" if one != other else "name every column in order with --columns"
                raise Invalid(f"the columns {one!r} and {other!r} could each be the {field}; {fix}")
        if self._kind in LOGS:
            if self._kind == "events" and "timestamp" not in self.fields:
                self._find_unusual_time()
            self._find_time_of_day()
            self._find_unusual_id()
        elif by_name_alone and {"user", "item", "rating"} <= {_certain_field(column) for column in self._columns}:
            field = names.REQUIRED[self._kind][0]
            option = f"--columns {field}={self.fields[field].name}"
            raise Invalid(f"the file looks like ratings; leave out --kind, or else pass {option}")

    def _find_unusual_time(self) -> None:
        """Events without their times would be counted again by every later export of the same log."""
        dated = [column for column in self._free() if column.every(column.matches(_LIKE_A_TIME))]
        if len(dated) > 1:
            one, other = dated[0].name, dated[1].name
            raise Invalid(
                f"the columns {one!r} and {other!r} could each be the timestamp; pass --columns timestamp={one}"
            )
        if dated:
            self.fields["timestamp"] = dated[0]

    def _find_time_of_day(self) -> None:
        """For a file that has the date in one column, and the time in another."""
        if (dates := self.fields.get("timestamp")) and not _certain_field(dates):
            for column in self._free():
                if names.normalised(column.name).endswith("time") and column.every(column.matches(CLOCK_ONLY)):
                    self.fields["time of day"] = column

    def _find_unusual_id(self) -> None:
        """If only the user or the item is still missing, takes the one column that is named or placed like an id."""
        missing = [(at, field) for at, field in enumerate(("user", "item")) if field not in self.fields]
        if len(missing) == 1 and (third := self.fields.get("rating" if self._kind == "ratings" else "type")):
            [(position, field)] = missing
            unknown = [
                column for column in self._free() if names.normalised(column.name) not in ("", *_ROW_IDS, *_VISIT_IDS)
            ]
            named = [column for column in unknown if re.search(r"([\W_]id|Id|ID)$", column.name)]
            placed = [column for column in unknown if column.position == position and third.position == 2]
            if len(likely := named or placed) == 1:
                self.fields[field] = likely[0]

    def _require_fields(self) -> None:
        if missing := [field for field in names.REQUIRED[self._kind] if field not in self.fields]:
            fix = "pass --columns " + ",".join(f"{field}=COLUMN" for field in missing)
            ids = {names.meaning(column.name, "ratings")[0] for column in self._columns} & {"user", "item"}
            if self._kind == "ratings" and len(ids) < 2:
                fix += f", or --kind {ids.pop() if ids else 'item'}s if the file is a list of those"
            elif missing == ["rating"]:
                fix += ", or --kind events if its rows are views, purchases or the like"
            raise Invalid(f"found no column for the {' or the '.join(missing)} among {self._listing()}; {fix}")


def _doubt_about_order(columns: list[Column]) -> str | None:
    """Why these columns may not be user, item, rating and timestamp."""
    fix = "name the columns in order, as in --columns user,item,rating,timestamp, with - for one to leave out"
    other_kind = " If it lists items or users, pass --kind"
    if len(columns) not in (3, 4):
        return f"its {len(columns)} columns cannot be told apart; {fix}.{other_kind if len(columns) < 3 else ''}"
    user, item, rating, *times = columns
    if not rating.first(is_number(rating.text)):
        return f"its third column is not ratings ({rating.first()}); {fix}.{other_kind}"
    if any(
        time.first(~time.text.is_in(["0", "0.0"])) and time.every(as_float(time.text).abs() <= 10) for time in times
    ):
        return f"its third and fourth columns could each be the rating; {fix}"
    if user.every(user.matches(r"^[0-9B][0-9A-Z]{9}$")) and item.first(item.matches(r"^A[0-9A-Z]{9,27}$")):
        order = ",".join(("item", "user", "rating", "timestamp")[: len(columns)])  # Amazon's sets come in both orders
        return f"its first column looks like Amazon's item ids; if so, pass --columns {order}"
    return None


def _certain_field(column: Column, kind: Kind = "ratings") -> str | None:
    """The field that the column's name stands for beyond doubt."""
    field, rank = names.meaning(column.name, kind)
    return None if rank else field


def _may_describe(column: Column, field: str) -> bool:
    """An unknown column is taken to be about the item."""
    return (field == "user") == bool(re.search(r"(?i)user|member|customer|person|account|profile", column.name))


def _could_hold(column: Column, field: str, rank: int) -> bool:
    """Whether the values fit the name: `Time` may hold "Weekend", and `features` may be just one more feature."""
    if field == "timestamp" and rank:
        return bool(column.first(column.matches(r"\d") & ~column.matches(CLOCK_ONLY)))
    if field == "value" and rank:
        return not column.first(column.matches(CLOCK_ONLY))
    if field == "description" and rank:
        return bool(column.first(column.string.str.len_chars() > LONGEST_LABEL))
    if field == "embedding":
        return bool(column.first(column.matches(_LIKE_A_VECTOR)) or not (rank or column.first()))
    if field == "features" and rank:
        return bool(column.first(column.matches(r'^\{\s*"[^"]*"\s*:')))
    return field not in ("context", "features") or bool(column.first(column.matches(r"^\{")) or not column.first())
