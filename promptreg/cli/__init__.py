"""The command line. Commands parse arguments, call a workflow and print its result."""

import gc
import sys
from contextlib import suppress
from typing import NoReturn
lazy import traceback

import click

from .. import __version__
from ..errors import InputError
from . import commands
from .console import configure_console, print_error
from .options import StrictGroup

EXIT_INVALID_INPUT, EXIT_CRASH, EXIT_INTERRUPT = 2, 4, 130


@click.group(
    cls=StrictGroup,
    commands=commands.ALL,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="promptreg")
def promptreg() -> None:
    """Find the cases that a change to a prompt or a model made worse.

    Exit codes: 0 PASS or WARN, 1 BLOCK, 2 invalid input or configuration, 3 INCONCLUSIVE, 4 crash.
    """


def main() -> NoReturn:
    """Run the command line. Only a verdict may exit 0 or 1, so every exception gets another code."""
    gc.set_threshold(30_000)  # with the default, collections take a quarter of start-up time
    try:
        configure_console()
        exit_code = promptreg.main(prog_name="promptreg", standalone_mode=False)
    except InputError as error:
        print_error(f"Error: {error}")
        exit_code = EXIT_INVALID_INPUT
    except click.ClickException as error:
        with suppress(OSError):
            error.show()
        exit_code = EXIT_INVALID_INPUT
    except (click.Abort, KeyboardInterrupt) as error:
        interrupt = error.__cause__ or error  # click raises Abort from KeyboardInterrupt
        print_error(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", [])]))
        exit_code = EXIT_INTERRUPT
    except BaseException:
        with suppress(OSError):
            traceback.print_exc()
        print_error("promptreg crashed. This is a bug in promptreg, not a verdict.")
        exit_code = EXIT_CRASH
    gc.freeze()  # skips a full collection at exit
    sys.exit(exit_code or 0)
