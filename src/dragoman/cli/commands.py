"""Every command's options and help. Each imports what it needs when it runs.

After a change here, run `python -m dragoman.cli.help_pages`.
"""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from dragoman.cli import accounts, reports
from dragoman.cli.help_layout import PlainHelp
from dragoman.cli.options import DEFAULTS, Common, ConfigFile, DataDir, Flag, Url
from dragoman.cli.terminal import WRONG_USAGE, CommandError

app = App(
    name="dragoman",
    help="""A self-hosted LLM gateway that loses nothing silently.

    Exit codes: 0 done, 1 failed, 2 wrong usage, 3 done but for some part, 130 interrupted.
    """,
    help_formatter=PlainHelp(),
)


@app.command
def serve(
    *,
    config: ConfigFile = None,
    host: Annotated[str, Parameter(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Parameter(help="The port to listen on; 0 picks a free one.")] = 8400,
    data_dir: DataDir = None,
    workers: Annotated[int, Parameter(help="The number of processes.")] = 1,
    tls_cert: Annotated[Path | None, Parameter(help="A PEM certificate chain, to serve HTTPS.")] = None,
    tls_key: Annotated[Path | None, Parameter(help="Its key, unless that is in the same file.")] = None,
) -> None:
    """Start the gateway."""
    from dragoman.cli.serve import run_server

    if not 1 <= workers <= 256:
        raise CommandError("--workers: expected a number from 1 to 256")
    if not 0 <= port < 2**16:
        raise CommandError("--port: expected a number from 0 to 65535")
    run_server(config, host, port, data_dir, workers, tls_cert, tls_key)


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
    if question.startswith("--") and " " not in question:  # A mistyped option must not be paid for.
        raise CommandError(f"Unknown option: {question}. See `dragoman ask --help`.", WRONG_USAGE)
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


@app.command(usage="dragoman run [OPTIONS] -- gemini|codex|claude [ARGS...]")
def run(
    *command: Annotated[str, Parameter(help="The agent, and its own arguments.", allow_leading_hyphen=True)],
    model: Annotated[str, Parameter(help="The route or provider/model that serves every call.")] = "default",
    project: Annotated[str | None, Parameter(help="The project to bill; agents by default.")] = None,
    budget: Annotated[float | None, Parameter(help="The most that this run may spend, in dollars.")] = None,
    config: ConfigFile = None,
    data_dir: DataDir = None,
    url: Url = None,
) -> int:
    """Start Gemini CLI, Codex or Claude Code on any model.

    The agent gets a key and settings of its own; yours stay as they are. If no gateway
    is running, one runs for as long as the agent does.

    Example: `dragoman run --model openai/gpt-5 -- claude -p "Fix the tests"`

    Exits with the agent's code, or 127 if it is not installed.
    """
    from dragoman.cli.run import run_agent

    return run_agent(command, model, project, budget, config, Common(data_dir=data_dir, url=url))


@app.command
def check(
    *providers: Annotated[str, Parameter(help="A .toml config, or the providers to probe.")],
    config: ConfigFile = None,
    offline: Annotated[Flag, Parameter(help="Only validate the config.")] = False,
    spend: Annotated[Flag, Parameter(help="Also make one tiny paid call to each provider.")] = False,
    timeout: Annotated[float, Parameter(help="Seconds to wait for each provider.")] = 15,
    json: Annotated[Flag, Parameter(help="Print JSON.")] = False,
) -> int:
    """Validate the config, and probe each provider for free.

    Exits with 1 if the config is invalid, and 3 if a provider fails.
    """
    from dragoman.cli.check import run_check

    if not timeout > 0:
        raise CommandError("--timeout: expected a number of seconds above 0")
    return run_check(providers, config, offline=offline, spend=spend, timeout=timeout, as_json=json)


@app.command
def models(
    *words: Annotated[str, Parameter(help="Words or patterns that a name must match.")],
    provider: Annotated[str | None, Parameter(help="Only what this provider serves.")] = None,
    routes: Annotated[Flag, Parameter(help="Only routes.")] = False,
    config: ConfigFile = None,
    common: Common = DEFAULTS,
) -> None:
    """List routes and models, with windows and prices.

    Prices are dollars for a million tokens. Without a config file, a running gateway is asked.
    """
    from dragoman.cli.models import show_models

    show_models(words, provider, routes, config, common)


@app.command
def batch(
    file: Annotated[Path, Parameter(help="Requests as JSONL, in Gemini's, OpenAI's or Anthropic's form.")],
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o", help="NAME.results.jsonl by default.")] = None,
    model: Annotated[str | None, Parameter(help="The model for every line, whatever it names.")] = None,
    overwrite: Annotated[Flag, Parameter(help="Run again although the results exist.")] = False,
    cancel: Annotated[Flag, Parameter(help="End an unfinished batch, and save what it has.")] = False,
    config: ConfigFile = None,
    data_dir: DataDir = None,
    url: Url = None,
) -> int:
    """Run a file of requests, and save the results.

    After Ctrl-C or a crash, the same command goes on where it stopped. Needs no running gateway.

    Exits with 3 if some requests failed or never ran.
    """
    from dragoman.cli.batch import run_batch

    common = Common(data_dir=data_dir, url=url)
    return run_batch(file, output, model, config, common, overwrite=overwrite, cancel=cancel)


@app.command(name="import-litellm")
def import_litellm(
    file: Annotated[Path, Parameter(help="LiteLLM's YAML; - is standard input.", allow_leading_hyphen=True)],
    /,
    *,
    strict: Annotated[Flag, Parameter(help="Exit with 3 if anything was left out or changed.")] = False,
) -> int:
    """Print the config that matches a LiteLLM one.

    What could not be converted is listed on standard error.

    Example: `dragoman import-litellm config.yaml > dragoman.toml`
    """
    from dragoman.cli.litellm import run_import

    return run_import(file, strict)


@app.command
def completion(
    shell: Annotated[Literal["bash", "zsh", "fish"], Parameter(help="The shell to complete in.")], /
) -> None:
    """Print a shell's completion script.

    bash, in ~/.bashrc: `eval "$(dragoman completion bash)"`

    zsh: `dragoman completion zsh > "$fpath[1]/_dragoman"`

    fish, in config.fish: `dragoman completion fish | source`
    """
    print(app.generate_completion(shell=shell))


@app.command(usage="dragoman backup [OPTIONS] [FILE]")
def backup(
    file: Annotated[
        Path, Parameter(help="The file to write, or a folder for one with a dated name.")
    ] = Path(),
    /,
    *,
    overwrite: Annotated[Flag, Parameter(help="Replace the file if it exists.")] = False,
    config: ConfigFile = None,
    data_dir: DataDir = None,
) -> int:
    """Save all of a data folder or a cluster in one file.

    The gateway may be serving. Exits with 3 if the backup was written but lacks something.
    """
    from dragoman.cli.backups import run_backup

    return run_backup(file, overwrite, config, data_dir)


@app.command
def restore(
    file: Annotated[Path, Parameter(help="A file that `dragoman backup` wrote.")],
    /,
    *,
    config: ConfigFile = None,
    data_dir: DataDir = None,
) -> None:
    """Fill an empty data folder or cluster from a backup."""
    from dragoman.cli.backups import run_restore

    run_restore(file, config, data_dir)


@app.command
def move(*, config: ConfigFile = None, data_dir: DataDir = None) -> int:
    """Move a data folder from SQLite to PostgreSQL and S3.

    Stop the gateway, and set DRAGOMAN_DATABASE_URL and DRAGOMAN_STORAGE_URL to an empty database and bucket.
    """
    from dragoman.cli.backups import run_move

    return run_move(config, data_dir)


for command in (accounts.keys, accounts.projects, accounts.budgets, reports.usage, reports.logs):
    app.command(command)
