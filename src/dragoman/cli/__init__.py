"""The command line. Each command imports what it needs when it runs, so that help is quick."""

import os
import sys
from typing import Annotated

from cyclopts import App, Parameter

from dragoman.cli import accounts, reports
from dragoman.cli.options import ConfigFile, DataDir
from dragoman.cli.terminal import CommandError, fail

app = App(name="dragoman", help="A self-hosted LLM gateway that loses nothing silently.")


@app.command
def serve(
    *,
    config: ConfigFile = None,
    host: Annotated[str, Parameter(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Parameter(help="The port to listen on; 0 picks a free one.")] = 8400,
    data_dir: DataDir = None,
    workers: Annotated[int, Parameter(help="The number of processes.")] = 1,
) -> None:
    """Start the gateway."""
    from dragoman.cli.serve import run_server

    if workers != 1:
        raise CommandError("--workers: only 1 is supported")
    if not 0 <= port < 2**16:
        raise CommandError("--port: expected a number from 0 to 65535")
    run_server(config, host, port, data_dir)


@app.command
def ask(
    question: Annotated[
        str, Parameter(help="What to ask; - reads it from standard input.", allow_leading_hyphen=True)
    ],
    /,
    *,
    model: Annotated[str, Parameter(help="A route or provider/model.")] = "default",
    config: ConfigFile = None,
) -> None:
    """Stream one answer. Needs no running server."""
    from dragoman.cli.ask import run_question

    run_question(question, model, config)


@app.command
def translate(
    file: Annotated[str, Parameter(help="A request body; - is standard input.", allow_leading_hyphen=True)],
    /,
    *,
    source: Annotated[
        str, Parameter(name="--from", help="gemini, openai-chat, openai-responses, anthropic or merge.")
    ],
    to: Annotated[str, Parameter(help="A dialect, a provider, a provider/model or a route.")],
    config: ConfigFile = None,
) -> None:
    """Print what a provider would be sent, and what would be dropped, emulated or refused."""
    from dragoman.cli.translate import run_translation

    run_translation(file, source, to, config)


@app.command
def features(
    *models: Annotated[str, Parameter(help="Dialects, providers or models; every dialect by default.")],
    config: ConfigFile = None,
) -> None:
    """Print, as Markdown, whether each feature is native, emulated, dropped or refused."""
    from dragoman.cli.translate import show_features

    show_features(list(models), config)


for command in (accounts.keys, accounts.projects, accounts.budgets, reports.usage, reports.logs):
    app.command(command)


def main() -> None:
    try:
        app()
    except CommandError as error:
        fail(str(error))
    except BrokenPipeError:  # The reader has gone, so there is nowhere to flush to.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
