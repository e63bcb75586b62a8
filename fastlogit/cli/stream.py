"""fastlogit stream."""

import json
import sys
from typing import Any

import click

from fastlogit.cli import options as shared


@click.command()
@click.argument("data", nargs=-1)
@click.option("-o", "--output", metavar="MODEL", help="Where to save the model.")
@shared.column_options
@click.option(
    "--bits", type=int, help="Hash into 2^BITS places; by default 22, or fewer for many classes."
)
@click.option(
    "--cross", multiple=True, metavar="A:B", help="Add the effects of two columns together."
)
@click.option("--ngrams", type=int, metavar="N", help="For text: 2 adds word pairs, 3 triples.")
@click.option("--char-ngrams", type=int, metavar="N", help="For text: add runs of up to N letters.")
@click.option("--classes", metavar="A,B,...", help="Every class. Any other is then an error.")
@shared.positive_option
@click.option("--eta0", type=float, help="Scales the steps; by default what suits the first rows.")
@click.option("--alpha", type=float, help="The penalty's strength; 0 by default.")
@click.option("--l1-ratio", type=float, help="The L1 share of the penalty.")
@click.option(
    "--checkpoint-every", type=click.FloatRange(0), metavar="SECONDS", help="30 by default."
)
@click.option("--passes", type=click.IntRange(1), help="How often to read the data; 1 by default.")
@click.option("--from", "earlier", metavar="MODEL", help="Go on from a finished stream's model.")
@click.option("--resume", is_flag=True, help="Go on from MODEL.checkpoint: stream --resume MODEL.")
@shared.reading_options
@shared.json_option
@shared.quiet_option
def stream(
    data: tuple[str, ...],
    output: str | None,
    resume: bool,
    earlier: str | None,
    as_json: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Learn in one pass over files of any size."""
    if resume and not output and len(data) == 1:
        output = data[0].removesuffix(".checkpoint")
        data = ()
    if not output:
        raise click.UsageError("Name the model's file with -o.")
    from fastlogit.tables.stream import run

    predictor = run(
        data,
        shared.given(options) | {"verbose": sys.stderr.isatty() and not quiet},
        output,
        resume,
        earlier,
    )
    if not quiet:
        shared.say(*predictor.notes, f"Saved {output}.")
    text = "{rows:,} rows, progressive log loss {progressive_log_loss:.5f}; "
    text += "a constant's is {constant_log_loss:.5f}"
    click.echo(
        json.dumps(predictor.figures) if as_json else text.format_map(predictor.figures or {})
    )
