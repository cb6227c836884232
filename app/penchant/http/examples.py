"""An example of each answer, by its schema's name, for the OpenAPI document."""

from typing import Any

_AT = "2027-01-15T09:30:00Z"
_WRITTEN = {"created": 1, "updated": 0, "unchanged": 0}
_ITEM = {"item": "alien", "title": "Alien", "features": {"genre": ["Horror", "Sci-Fi"], "year": 1979}, "hidden": False}
_USER = {"user": "ada", "features": {"country": "NZ"}, "ratings": 12}
_RATING = {"user": "ada", "item": "alien", "rating": 5, "timestamp": _AT, "context": {}}
_EVENT = {"user": "ada", "item": "dune", "type": "purchase", "timestamp": _AT, "value": 9.99, "list_id": None}
_PREDICTION = {"user": "ada", "item": "dune", "rating": 4.2, "low": 3, "high": 5, "source": "personal"}
_ENTRY = {"item": "dune", "title": "Dune", "score": 0.41, "rating": 4.2, "source": "personal"}
_LIST: dict[str, Any] = {"user": "ada", "model_version": 3, "items": [_ENTRY], "next_cursor": None}
_KEY = {"id": 1, "name": "storefront", "scope": "read", "created_at": _AT, "revoked_at": None}
_SCALE = {"rating_min": 1, "rating_max": 5}
_JOB = {
    "id": 7,
    "status": "running",
    "request": {"algorithm": "auto", "activate": "auto"},
    "automatic": False,
    "progress": 0.4,
    "stage": "validating fm",
    "attempts": 1,
    "model_version": None,
    "error": None,
    "created_at": _AT,
    "started_at": _AT,
    "finished_at": None,
}
_VERSION = {
    "version": 3,
    "algorithm": "fm",
    "active": True,
    "pinned": False,
    "params": {"rank": 30},
    "metrics": {"rmse": 0.88, "ndcg": 0.31},
    "decision": {"accepted": True, "reason": "no worse than the baseline"},
    "ratings": 20000,
    "events": 0,
    "created_at": _AT,
    "activated_at": _AT,
}
_SCENARIO = {"name": "home", "options": {"n": 6, "diversity": 0.3}, "experiment": None}
_FIGURES: dict[str, Any] = {"lists": 9000, "clicks": 700, "goals": 400, "value": 3100.5}
_EXPERIMENT = {
    "name": "against-trending",
    "scenario": "home",
    "metric": "goals",
    "status": "running",
    "winner": None,
    "verdict": "No winner yet: penchant changes the goals for each user by +10.0% (-12.0% to +37.0%) …",
    "adopted": None,
    "started_at": _AT,
    "stopped_at": None,
    "arms": {
        "trending": _FIGURES | {"options": {"order": "trending"}, "weight": 0.5, "users": 2000},
        "penchant": _FIGURES
        | {"options": {}, "weight": 0.5, "users": 2000, "goals": 440, "lift": 0.1, "low": -0.12, "high": 0.37},
    },
}

ANSWERS: dict[str, Any] = {
    "Written": _WRITTEN,
    "Deleted": {"deleted": 1},
    "Ratings": {"ratings": [_RATING], "next_cursor": None},
    "Events": {"events": [_EVENT], "next_cursor": None},
    "Moved": {"ratings": 1, "events": 14},
    "PersonalData": {"user": "ada", "features": {"country": "NZ"}, "ratings": [_RATING], "events": [_EVENT]},
    "Item": _ITEM,
    "Items": {"items": [_ITEM], "next_cursor": None},
    "User": _USER,
    "Users": {"users": [_USER], "next_cursor": None},
    "OnePrediction": _PREDICTION | {"model_version": 3},
    "Predictions": {"model_version": 3, "predictions": [_PREDICTION]},
    "Recommendations": _LIST,
    "PageAnswer": {"rows": [_LIST, _LIST | {"items": [], "because": {"item": "alien", "title": "Alien", "rating": 5}}]},
    "NewToken": {"token": "pt_…", "user": "ada", "expires_at": _AT},
    "Neighbours": {"item": "alien", "model_version": 3, "items": [_ENTRY]},
    "Job": _JOB,
    "Jobs": {"jobs": [_JOB]},
    "Version": _VERSION,
    "Versions": {"models": [_VERSION]},
    "ImportSummary": _WRITTEN
    | {"kind": "ratings", "format": "CSV", "rows": 1, "columns": {"user": "userId", "item": "isbn", "rating": "stars"}},
    "NewKey": _KEY | {"key": "pk_…"},
    "Key": _KEY,
    "Keys": {"keys": [_KEY]},
    "StoredSettings": _SCALE | {"goal": ["purchase"]},
    "Stats": _SCALE
    | {"ratings": 20000, "events": 0, "users": 600, "items": 216, "model_version": 3, "changes_since_training": 12}
    | {"health": {"status": "ok", "reasons": []}},
    "Scenario": _SCENARIO,
    "Scenarios": {"scenarios": [_SCENARIO]},
    "ScenarioStats": _FIGURES | {"scenario": "home", "days": [_FIGURES | {"day": "2027-01-15"}]},
    "Experiment": _EXPERIMENT,
    "Experiments": {"experiments": [_EXPERIMENT]},
    "Health": {"status": "ok"},
}
