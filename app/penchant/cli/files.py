"""import, export and evaluate"""

import typer

commands = typer.Typer()
