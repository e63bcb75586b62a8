"""fastlogit evaluate."""

import json
from typing import Any

import click

from fastlogit.cli import options as shared


@click.command()
@click.argument("model")
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--positive", metavar="LABEL", help="The class to measure, against the other or the rest."
)
@shared.threshold_option
@shared.reading_options
@shared.json_option
def evaluate(
    model: str,
    data: tuple[str, ...],
    positive: str | None,
    threshold: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure a model on a table that holds its target."""
    from fastlogit.tables.saving import read_predictor

    predictor, reading = read_predictor(model), shared.reading_from(options)
    with predictor.open(data, reading) as table:
        result = predictor.evaluate(table, reading, threshold, positive)
    shared.say(*result.notes)
    click.echo(json.dumps(result.as_dict()) if as_json else repr(result))
