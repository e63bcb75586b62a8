"""What commands share."""

from collections.abc import Callable
from typing import Any

import click

from fastlogit.report.formatting import printable


def _together(*options: Callable[..., Any]) -> Callable[..., Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


reading_options = _together(
    click.option("--encoding", help="Of text that is not UTF-8, such as cp1252 or utf-16."),
    click.option("--header/--no-header", default=None, help="Whether the first row has names."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--day-first/--month-first", default=None, help="How to read 01/02/2024."),
    click.option("--missing", multiple=True, metavar="TEXT", help="One more mark for a gap."),
)
column_options = _together(
    click.option(
        "-y", "--target", metavar="COLUMN", help="What to predict: a name, or a number from 1."
    ),
    click.option("--weight", metavar="COLUMN", help="The rows' weights."),
    click.option(
        "--default-missing/--no-default-missing",
        default=None,
        help="Whether NA, null, ? and the like are gaps. They are by default.",
    ),
    *(
        click.option(f"--{name}", multiple=True, metavar="COLUMNS", help=text)
        for name, text in {
            "drop": "Leave out. COLUMNS are names, numbers or patterns, with commas between.",
            "categorical": "Treat as categories.",
            "text": "Treat as free text.",
            "numeric": "Treat as numbers, and any other cells as gaps.",
        }.items()
    ),
)
threshold_option = click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    help="Predict the second class from this probability up.",
)
positive_option = click.option(
    "--positive", metavar="LABEL", help="Of two classes, the one that odds and recall refer to."
)
quiet_option = click.option(
    "-q", "--quiet", is_flag=True, help="Say nothing but warnings and errors."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value != ()}


def reading_from(options: dict[str, Any]) -> Any:
    from fastlogit.tables.reading.table import Reading

    return Reading(**given(options))


def say(*messages: str) -> None:
    for message in messages:
        click.echo(printable(message), err=True)
