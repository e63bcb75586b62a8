"""fastlogit summary."""

import sys

import click


@click.command()
@click.argument("model")
@click.option("--level", default=0.95, show_default=True, help="Of the confidence intervals.")
@click.option("--csv", "as_table", is_flag=True, help="Write every term, as CSV.")
def summary(model: str, level: float, as_table: bool) -> None:
    """Print the coefficients; with tests if the fit had --penalty none."""
    import numpy as np
    import pyarrow as pa

    from fastlogit.report.summary import COLUMNS
    from fastlogit.tables.output import as_csv
    from fastlogit.tables.saving import read_predictor
    from fastlogit.tables.summary import summary_of

    result = summary_of(read_predictor(model), level)
    if not as_table:
        click.echo(repr(result))
        return
    labels = np.repeat([*map(str, result.classes)], len(result.terms))
    columns = [
        labels,
        np.tile(result.terms, len(result.classes)),
        *(getattr(result, name).ravel() for name in COLUMNS),
    ]
    sys.stdout.buffer.write(as_csv([pa.array([name]) for name in ("class", "term", *COLUMNS)]))
    sys.stdout.buffer.write(as_csv([pa.array(column, from_pandas=True) for column in columns]))
