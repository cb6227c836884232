"""/train, /jobs and /models"""

from typing import Annotated

from fastapi import Query

from penchant.http.routing import Call, needs, resource
from penchant.schemas.fields import Serial
from penchant.schemas.training import Job, Jobs, JobsQuery, TrainRequest, Version, Versions
from penchant.store import jobs, versions
from penchant.training.rollback import activate

router = resource("training")


@router.post("/train", status_code=202, openapi_extra=needs("admin"))
def train(call: Call, request: TrainRequest = TrainRequest()) -> Job:  # noqa: B008
    """Queues a training job for the worker."""
    return call.db.write(jobs.submit, request)


@router.get("/jobs", openapi_extra=needs("admin"))
def list_jobs(call: Call, query: Annotated[JobsQuery, Query()]) -> Jobs:
    """The jobs, the newest first."""
    return Jobs(jobs=call.db.peek(jobs.newest, query.limit))


@router.get("/jobs/{id}", openapi_extra=needs("admin"))
def get_job(call: Call, id: Serial) -> Job:
    """A job's status and progress."""
    return call.db.peek(jobs.get, id)


@router.delete("/jobs/{id}", openapi_extra=needs("admin"))
def cancel_job(call: Call, id: Serial) -> Job:
    """Cancels a queued or running job."""
    return call.db.write(jobs.cancel, id)


@router.get("/models", openapi_extra=needs("admin"))
def list_models(call: Call) -> Versions:
    """The kept versions, the newest first."""
    return Versions(models=call.db.read(versions.every))


@router.post("/models/unpin", openapi_extra=needs("admin"))
def unpin_model(call: Call) -> Versions:
    """Lets the next retrain replace the live version."""
    return Versions(models=call.db.write(versions.unpin))


@router.get("/models/{version}", openapi_extra=needs("admin"))
def get_model(call: Call, version: Serial) -> Version:
    """One version, with its leaderboard."""
    return call.db.read(versions.get, version)


@router.post("/models/{version}/activate", openapi_extra=needs("admin"))
def activate_model(call: Call, version: Serial) -> Version:
    """Serves this version from the next request on. It is pinned, so that a retrain does not undo a rollback."""
    return activate(call.db, call.service.artifacts, version)
