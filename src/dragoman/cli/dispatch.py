"""Running the command that was asked for, and turning its end into an exit code."""

import io
import os
import sys

from cyclopts import CycloptsError

from dragoman.cli.commands import app
from dragoman.cli.terminal import FAILED, INTERRUPTED, WRONG_USAGE, CommandError, warn


def dispatch() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack some of a name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(print_error=False, exit_on_error=False)
    except CycloptsError as error:
        command = " ".join(["dragoman", *(error.command_chain or ())])
        warn(f"{error} See `{command} --help`.")
        sys.exit(WRONG_USAGE)
    except CommandError as error:
        warn(str(error))
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:  # The reader has gone, so there is nowhere to flush to.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        warn(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(FAILED)
