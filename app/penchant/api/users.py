"""/users"""

from typing import Annotated

from fastapi import Body, Query

from penchant.http.routing import Call, PathId, needs, resource
from penchant.schemas.catalogue import NewUser, User, UserChange, Users
from penchant.schemas.events import Merge, Moved
from penchant.schemas.fields import Batch, Deleted, Page, Written
from penchant.store import people, users

router = resource("users")


@router.post("/users", openapi_extra=needs("write"))
def post_users(call: Call, posted: Annotated[Batch[NewUser], Body()]) -> Written:
    """Creates or updates one user or an array of them. Only users with features need it."""
    return call.db.write(users.write, posted)


@router.post("/users/merge", openapi_extra=needs("write"))
def merge_users(call: Call, merge: Merge) -> Moved:
    """Moves a visitor's events and ratings to a user, and deletes the visitor. It is safe to repeat."""
    call.service.recorder.flush()
    return call.db.write_alone(people.merge, merge.visitor, merge.into)


@router.get("/users", openapi_extra=needs("write"))
def list_users(call: Call, query: Annotated[Page, Query()]) -> Users:
    """Pages through the users."""
    return call.db.peek(users.page, query)


@router.get("/users/{user:id}", openapi_extra=needs("write"))
def get_user(call: Call, user: PathId) -> User:
    """One user."""
    return call.db.peek(users.get, user)


@router.patch("/users/{user:id}", openapi_extra=needs("write"))
def change_user(call: Call, user: PathId, change: UserChange) -> User:
    """Changes single features."""
    return call.db.write(users.patch, user, change)


@router.delete("/users/{user:id}", openapi_extra=needs("write"))
def delete_user(call: Call, user: PathId) -> Deleted:
    """Deletes the user and their ratings, events and shown lists."""
    call.service.recorder.flush()
    call.db.write_alone(users.remove, user)
    return Deleted(deleted=1)
