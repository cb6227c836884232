"""serve, worker and migrate"""

import os
import socket
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from penchant import logs, settings
from penchant.cli.common import database, database_with_versions
from penchant.errors import Invalid
from penchant.runtime.supervisor import exit_after, exit_on_sigterm, supervised_worker

WORKER_NICENESS = 10


def serve(
    host: Annotated[str, typer.Option(help="Any but a loopback address needs PENCHANT_ADMIN_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="How many API processes to run.")] = 1,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave training to `penchant worker`.")] = False,
    demo: Annotated[bool, typer.Option("--demo", help="Serve made-up films from a temporary folder.")] = False,
) -> None:
    """Migrate the database, then run the API and a training worker."""
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)  # before the imports: another program's counts are not ours
    from penchant.http.access import is_loopback
    from penchant.runtime import webserver
    from penchant.store import heartbeats, schema
    from penchant.training import artifact_store

    _prepare_process()
    if not (is_loopback(host) or settings.load().admin_key):
        raise Invalid(f"listening on {host} would let anyone in; set PENCHANT_ADMIN_KEY to a long random secret first")
    _check_port(host, port)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    with ExitStack() as stack:
        if demo:
            _prepare_demo(stack.enter_context(tempfile.TemporaryDirectory(prefix="penchant-demo-")))
        else:
            with closing(schema.migrate(settings.load())) as db:
                artifact_store.claim(settings.load(), db)
        if not no_worker:
            with closing(database()) as db:  # for the seconds that the worker takes to start
                db.write(heartbeats.beat, settings.load().lease_seconds)
            stack.enter_context(supervised_worker())
        threading.Thread(target=_announce, args=(host, port, url, demo), daemon=True).start()
        webserver.run(host, port, workers)


def worker(
    heartbeat: Annotated[
        Path | None, typer.Option(help="A file to touch while all is well, for health checks.")
    ] = None,
    supervised: Annotated[bool, typer.Option("--supervised", hidden=True)] = False,
) -> None:
    """Run training jobs, and retrain when the data has changed."""
    from penchant.worker import show_health, work
    from penchant_models.training.run import warm_up_training

    _prepare_process()
    if supervised:  # the supervisor holds the other end of standard input, which closes however it dies
        exit_after(lambda: os.read(sys.stdin.fileno(), 1))
    db = database_with_versions()
    threading.Thread(target=show_health, args=(settings.load(), db, heartbeat), daemon=True).start()
    with logs.compiling("training"):
        warm_up_training()
    os.nice(WORKER_NICENESS)
    work(settings.load(), db)


def migrate() -> None:
    """Create the database, or bring its schema up to date."""
    from penchant.store import schema

    schema.migrate(settings.load()).close()
    print("The database is up to date.")


def _prepare_process() -> None:
    logs.configure(settings.load().log_format)
    exit_on_sigterm()


def _check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise Invalid(f"cannot listen on {host}:{port}: {error.strerror}; choose another --host or --port") from None


def _prepare_demo(folder: str) -> None:
    """Through the environment, which outranks a .env file and reaches the other processes."""
    from penchant.demo import films, shop
    from penchant.store import jobs, schema
    from penchant.worker import run_next

    os.environ.update(
        PENCHANT_DATA_DIR=folder,
        PENCHANT_DATABASE_URL=f"sqlite:///{folder}/penchant.db",
        PENCHANT_ARTIFACTS_URL=f"{folder}/artifacts",
        PENCHANT_RATING_MIN="1",
        PENCHANT_RATING_MAX="5",
        PENCHANT_DEMO_SHOP="true",
    )
    db = schema.migrate(settings.load())
    appeals = films.fill(db)
    db.write(jobs.submit_if_idle)
    with logs.compiling("training"):
        run_next(settings.load(), db)
    films.add_new_films(db)
    shop.open_shop(settings.load(), db, appeals)
    db.close()


def _announce(host: str, port: int, url: str, is_demo: bool) -> None:
    """Speaks once the port answers, so that what it prints works."""
    from penchant import demo

    while True:
        try:
            socket.create_connection((host, port)).close()
            break
        except OSError:
            time.sleep(0.1)
    logs.log.info("listening on %s", url)
    if is_demo:
        print(demo.calls(url, keyed=settings.load().admin_key is not None), flush=True)
