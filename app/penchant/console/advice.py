"""An import's advice, which names the command's options, in the words of the form and as buttons."""

import re
from collections.abc import Iterator
from typing import get_args

from penchant.schemas.files import Dates, Decimal, Kind

LABELS = {
    "kind": "It holds",
    "scale": "Rating scale",
    "columns": "Columns",
    "context": "Context columns",
    "type": "Type of the events",
    "encoding": "Encoding",
    "sheet": "Sheet",
    "dates": "Dates",
    "decimal": "Decimal mark",
    "header": "First row is a header",
    "lists": "Columns that hold lists",
    "text": "Columns that are plain text",
    "skip_invalid": "Skip invalid rows",
    "widen": "Widen the scale",
    "restore": "Restore what was deleted",
    "as_new": "Treat a known file as new",
    "overwrite": "Overwrite, even if it looks wrong",
}
_SWITCHES = "skip_invalid", "widen", "restore", "as_new", "overwrite"
_NUMBER, _TO_THE_CLAUSES_END = r"-?\d+(?:\.\d+)?", r".*?(?=[;)]|, (?:or|with) | (?:if|leaves|or) |\. |\.?$)"
_VALUES = {
    "kind": "|".join(get_args(Kind)),
    "scale": f"{_NUMBER} {_NUMBER}",
    "columns": rf"[\w-]+[=,]{_TO_THE_CLAUSES_END}",
    "context": rf"(?!is for |names it)\S{_TO_THE_CLAUSES_END}",
    "type": "view",
    "encoding": r"cp\d+|utf-[\w-]+",
    "dates": "|".join(get_args(Dates)),
    "decimal": "|".join(get_args(Decimal)),
}
_QUOTED = r"""(?<= )(['"]).*?\1(?=[ ,.;:]|$)"""  # the file's own text, which is left alone
_OPTION = "|".join(
    f"--{name.replace('_', '-')}\\b" + (f"(?: (?:{_VALUES[name]}))?" if name in _VALUES else "") for name in LABELS
)
_OPTIONS = re.compile(
    f"{_QUOTED}|(?P<verb>[Pp]ass |as in )?(?P<options>(?:{_OPTION})(?: (?:{_OPTION}))*)", re.MULTILINE
)

Cure = dict[str, str]  # values for some of the form's fields


def reworded(message: str) -> str:
    def spoken(found: re.Match[str]) -> str:
        if not found["options"]:
            return found[0]
        verb = (found["verb"] or "").replace("pass", "use").replace("Pass", "Use")
        return verb + described(_fields(found["options"]))

    return _OPTIONS.sub(spoken, _with_kind(message))


def cures(message: str) -> Iterator[Cure]:
    """The options that the message spells out in full. An example of columns is none."""
    seen = []
    for found in _OPTIONS.finditer(_with_kind(message)):
        cure = _fields(found["options"] or "")
        is_example = "columns" in cure and (found["verb"] == "as in " or "=COLUMN" in cure["columns"])
        if cure and all(cure.values()) and not is_example and cure not in seen:
            seen.append(cure)
            yield cure


def described(cure: Cure) -> str:
    parts = (LABELS[name] + (f": {value}" if value and name not in _SWITCHES else "") for name, value in cure.items())
    return " and ".join(f"“{part}”" for part in parts)


def _with_kind(message: str) -> str:
    return message.replace("leave out --kind", "pass --kind ratings")


def _fields(options: str) -> Cure:
    given = (option.strip().partition(" ") for option in re.split(r"(?:^| )--", options)[1:])
    fields = {name.replace("-", "_"): value for name, _, value in given}
    fields |= {"scale": fields["scale"].replace(" ", " to ")} if "scale" in fields else {}
    return {name: "on" if name in _SWITCHES else value for name, value in fields.items() if name in LABELS}
