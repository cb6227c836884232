"""Query strings of the busiest routes, validated once per spelling.

FastAPI takes a model's fields out of the query one by one on every request, which costs more than ranking does.
"""

from functools import lru_cache
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams

REMEMBERED = 256  # distinct query strings, of at most LONGEST_REMEMBERED bytes, which bounds the memory
LONGEST_REMEMBERED = 500


class QueryOf[Model: BaseModel]:
    def __init__(self, model: type[Model]) -> None:
        self._model = model
        schema = model.model_json_schema()
        self._repeated = {
            name
            for name, field in schema["properties"].items()
            if any(form.get("type") == "array" for form in field.get("anyOf", [field]))
        }
        self._remembering = lru_cache(REMEMBERED)(self._parse)
        self.openapi: dict[str, Any] = {
            "parameters": [
                {"name": name, "in": "query", "required": name in schema.get("required", ()), "schema": field}
                | ({"description": field["description"]} if "description" in field else {})
                for name, field in schema["properties"].items()
            ]
        }

    def __call__(self, request: Request) -> Model:
        """Requests share the result, so it must not be changed."""
        text = request.scope["query_string"]
        return self._remembering(text) if len(text) <= LONGEST_REMEMBERED else self._parse(text)

    def _parse(self, text: bytes) -> Model:
        given = QueryParams(text)
        fields = {name: given.getlist(name) if name in self._repeated else given[name] for name in given}
        try:
            return self._model.model_validate(fields)
        except ValidationError as error:
            causes = [cause | {"loc": ("query", *cause["loc"])} for cause in error.errors()]
            raise RequestValidationError(causes) from None
