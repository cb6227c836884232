"""Lets a changed copy of a frozen model keep what the original has worked out."""

from dataclasses import replace
from typing import Any


def replace_keeping[Model](model: Model, cached: tuple[str, ...], **changes: Any) -> Model:
    """`dataclasses.replace`, with those `cached` properties that have a value. The changes must not affect them."""
    copy: Model = replace(model, **changes)  # type: ignore[type-var]
    vars(copy).update({name: vars(model)[name] for name in cached if name in vars(model)})
    return copy
