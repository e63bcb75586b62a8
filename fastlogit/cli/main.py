"""The `fastlogit` command."""

import gc
import os
import sys
import warnings
from typing import NoReturn

import click

import fastlogit
from fastlogit.cli import evaluate, fit, info, plot, predict, stream, summary
from fastlogit.cli.options import say


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(fastlogit.__version__, prog_name="fastlogit")
def cli() -> None:
    """Train and use linear models of tables. DATA is a file, or - for standard input."""


for command in (
    fit.fit,
    stream.stream,
    predict.predict,
    evaluate.evaluate,
    summary.summary,
    plot.plot,
    info.info,
):
    cli.add_command(command)


def run(arguments: list[str] | None = None) -> int:
    """The exit status. A mistake gets one line on standard error."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            cli(arguments, "fastlogit", standalone_mode=False)
        sys.stdout.flush()
        return 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        say(f"Error: {' '.join(error.format_message().split())}")
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        say("Interrupted.")
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 141
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        say(f"Error: {place}{error.strerror or error}.")
    except (ValueError, MemoryError) as error:
        say(f"Error: {' '.join(str(error).splitlines()) or 'Out of memory.'}")
    return 1


class _NoPandas:
    """No command uses pandas, but pyarrow and scikit-learn would spend half a second on it."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command line does without pandas", name=name)


def main() -> NoReturn:
    sys.meta_path.insert(0, _NoPandas())
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(200_000)  # importing makes many objects and little garbage
    status = run()
    gc.freeze()  # spares the interpreter a last, useless collection
    sys.exit(status)
