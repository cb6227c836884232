"""Completes the OpenAPI document with what FastAPI cannot see: keys, problems, summaries and examples."""

from typing import Any

from penchant.http import problems
from penchant.http.examples import ANSWERS


def completed(document: dict[str, Any]) -> dict[str, Any]:
    components = document["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    problem = problems.Problem.model_json_schema(ref_template="#/components/schemas/{model}")
    components["schemas"] |= {**problem.pop("$defs"), "Problem": problem}
    del components["schemas"]["HTTPValidationError"], components["schemas"]["ValidationError"]
    for path in document["paths"].values():
        for operation in path.values():
            _complete(operation)
    return document


def _complete(operation: dict[str, Any]) -> None:
    """The first sentence of a route's docstring is its summary."""
    summary, _, rest = operation["description"].partition(". ")
    operation["summary"] = summary.removesuffix(".")
    operation["description"] = (
        f"{rest}\n\nScope needed: {operation['x-scope']}{', or a token' * operation['x-token']}.".strip()
    )
    answers = operation["responses"]
    answers.pop("422", None)
    for answer in answers.values():
        if body := answer["content"].get("application/json"):
            body["example"] = ANSWERS[body["schema"]["$ref"].rpartition("/")[2]]
    content = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    answers["default"] = {"description": "An error, with its cause", "content": content}
