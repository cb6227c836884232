"""keys"""

import sys
from typing import Annotated

import typer

from penchant.cli.common import AsJson, Serial, database, show
from penchant.schemas.keys import KeyRequest, Keys, Scope

commands = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


@commands.command()
def create(
    scope: Annotated[Scope, typer.Option(help="read: lists and predictions. write: data too. admin: all.")] = "read",
    name: Annotated[str, typer.Option(help="What the key is for.")] = "",
    as_json: AsJson = False,
) -> None:
    """Print a new key, this once. From the first key on, every request needs one."""
    from penchant.store import keys

    created = keys.create(database(), KeyRequest(scope=scope, name=name))
    print(created.model_dump_json(indent=2) if as_json else created.key)
    print(f"Key {created.id} has the scope {scope}, and is not shown again.", file=sys.stderr)


@commands.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List the keys, without their secrets."""
    from penchant.store import keys

    found = database().peek(keys.every)
    rows = ([key.id, key.name, key.scope, f"{key.created_at:%Y-%m-%d}", key.revoked_at and "revoked"] for key in found)
    show(Keys(keys=found), as_json, ["id", "name", "scope", "created", "state"], rows)


@commands.command()
def revoke(id: Serial) -> None:
    """Revoke a key in every process."""
    from penchant.store import keys

    keys.revoke(database(), id)
    print(f"Key {id} is revoked.")
