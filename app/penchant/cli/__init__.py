"""The `penchant` command. Commands import what they need when they run, so that `--help` is quick."""

import io
import os
import sys

import typer
from pydantic import ValidationError

from penchant import logs
from penchant.cli import experiments, files, keys, lists, serve, training
from penchant.errors import PenchantError
from penchant.schemas.fields import name_causes

app = typer.Typer(
    help="A self-hosted recommendation service. Settings come from PENCHANT_ variables or a .env file.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    serve.serve,
    serve.worker,
    serve.migrate,
    training.train,
    training.goal,
    lists.recommend,
    lists.similar,
    lists.page,
):
    app.command()(command)
app.command()(experiments.stats)
app.add_typer(files.commands)
app.add_typer(experiments.scenarios, name="scenarios")
app.add_typer(experiments.experiments, name="experiments")
app.add_typer(training.models, name="models")
app.add_typer(keys.commands, name="keys")


def main() -> None:
    os.umask(0o077)
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' text may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="penchant")
    except (PenchantError, OSError) as error:
        sys.exit(f"error: {logs.in_full(error)}")
    except ValidationError as error:
        sys.exit("error: " + "; ".join(f"{field}: {cause}" for field, cause in name_causes(error.errors())))
