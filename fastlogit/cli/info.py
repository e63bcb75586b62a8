"""fastlogit info."""

import click

import fastlogit
from fastlogit.data.wording import listed, shown
from fastlogit.report.formatting import printable


@click.command()
@click.argument("model", required=False)
def info(model: str | None) -> None:
    """Describe a model, or without one this installation."""
    if model is None:
        from fastlogit.data.threads import thread_count

        click.echo(
            f"fastlogit {fastlogit.__version__}\nBack end: {fastlogit.backend()}\nThreads: "
            f"{thread_count(None)}"
        )
        return
    from fastlogit.tables.saving import read_predictor

    predictor = read_predictor(model)
    estimator, classes = predictor.estimator, predictor.target.classes
    settings = [
        f"{name}={estimator.params[name]}"
        for name in ("loss", "penalty", "C", "alpha", "l1_ratio", "learning_rate", "class_weight")
        if estimator.params.get(name) not in (None, "deprecated")
    ]
    lines = [
        f"Estimator: {estimator.kind}({', '.join(settings)})",
        f"Target: {predictor.target.name}",
        *([] if classes is None else [f"Classes: {listed([*map(shown, classes.tolist())], 30)}"]),
        f"Needs: {listed([column.name for column in predictor.encoding.columns], 100)}",
        f"Coefficients: {estimator.coef.size:,}, of which {(estimator.coef != 0).sum():,} are not "
        "0",
        *predictor.notes,
    ]
    click.echo("\n".join(map(printable, lines)))
