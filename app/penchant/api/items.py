"""/items"""

from typing import Annotated

from fastapi import Body, Query
from fastapi.concurrency import run_in_threadpool

from penchant.http.routing import Call, PathId, needs, resource
from penchant.schemas.catalogue import Item, ItemChange, ItemRemoval, Items, ItemsQuery, NewItem
from penchant.schemas.fields import Batch, Deleted, Written
from penchant.store import items

router = resource("items")


@router.post("/items", openapi_extra=needs("write"))
async def post_items(call: Call, posted: Annotated[Batch[NewItem], Body()]) -> Written:
    """Creates or updates one item or an array of them. Fields that are left out keep their values."""
    return await run_in_threadpool(call.db.write, items.write, posted)


@router.get("/items", openapi_extra=needs("write"))
def list_items(call: Call, query: Annotated[ItemsQuery, Query()]) -> Items:
    """Pages through the items, or searches their titles."""
    return call.db.peek(items.page, query)


@router.get("/items/{item:id}", openapi_extra=needs("write"))
def get_item(call: Call, item: PathId) -> Item:
    """One item."""
    return call.db.peek(items.get, item)


@router.patch("/items/{item:id}", openapi_extra=needs("write"))
async def change_item(call: Call, item: PathId, change: ItemChange) -> Item:
    """Changes some of its fields or single features, or hides the item from every list."""
    return await run_in_threadpool(call.db.write, items.patch, item, change)


@router.delete("/items/{item:id}", openapi_extra=needs("write"))
def delete_item(call: Call, item: PathId, query: Annotated[ItemRemoval, Query()]) -> Deleted:
    """Deletes an item. One with ratings or events needs `purge=true`."""
    call.db.write_alone(items.remove, item, query.purge)
    return Deleted(deleted=1)
