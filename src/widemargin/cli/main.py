"""The `widemargin` command. Each subcommand imports what it needs when it runs, so that help is quick."""

import gc
import io
import sys
from typing import Annotated

import typer

from widemargin import __version__
from widemargin.cli.compile import compile
from widemargin.cli.demo import demo
from widemargin.cli.evaluate import evaluate
from widemargin.cli.export import export
from widemargin.cli.predict import predict
from widemargin.cli.train import train

app = typer.Typer(
    help="Exact, fast support vector machines: from a table to a model and its predictions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in demo, train, predict, evaluate, export, compile:
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"widemargin {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(1_000_000)  # the imports make many objects and little garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Windows' code pages lack the help's Greek letters
    try:
        app(prog_name="widemargin")
    finally:
        gc.freeze()  # nor is it worth collecting at exit
