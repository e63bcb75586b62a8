"""What a fit of a table is asked to do."""

from collections.abc import Callable, Collection, Iterable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from fastlogit.data import parameters as allow
from fastlogit.data.blocks import Block
from fastlogit.data.resources import as_bytes, spare_memory
from fastlogit.data.wording import both_spellings
from fastlogit.kernels.runtime.language import Ints
from fastlogit.sgd.spec import SGDSpec
from fastlogit.tables.features.learning import Recipe
from fastlogit.tables.features.words import Grams
from fastlogit.tables.reading.table import Reading
from fastlogit.tables.schema.schema import Roles

if TYPE_CHECKING:
    from fastlogit.logistic.spec import LogisticSpec

READING = ("encoding", "header", "decimal", "day_first", "missing", "default_missing")
OPTIONS = (
    *(*Roles._fields, *READING, *Grams._fields),
    *("robust", "weights", "lr_tests"),
    *("linear", "degree", "holdout", "random_state", "max_memory", "verbose"),
)
ALLOWED = {
    "robust": allow.BOOLEAN,
    "weights": allow.one_of(["counts", "sampling"]),
    "lr_tests": allow.BOOLEAN,
    "linear": allow.BOOLEAN,
    "ngrams": allow.number("1, 2 or 3", lambda value: value in (1, 2, 3)),
    "char_ngrams": allow.number("a whole number from 0 to 6", lambda value: value in range(7)),
    "degree": allow.POSITIVE_COUNT,
    "holdout": allow.number("a share from 0 to below 1", lambda value: 0 <= value < 1),
    "random_state": allow.COUNT,
    "header": allow.BOOLEAN | allow.NONE,
    "decimal": allow.one_of([".", ","]) | allow.NONE,
    "day_first": allow.BOOLEAN | allow.NONE,
    "default_missing": allow.BOOLEAN,
    "verbose": allow.VERBOSE,
}
ESTIMATORS: dict[str, tuple[str, dict[str, Any]]] = {
    "logistic": ("LogisticRegression", {}),
    "sgd": ("SGDClassifier", {"loss": "log_loss", "learning_rate": "adagrad", "random_state": 0}),
    "sgd-regressor": (
        "SGDRegressor",
        {"learning_rate": "adagrad", "average": True, "random_state": 0},
    ),
}


class TableSpec(NamedTuple):
    """The model to train, and how to make its rows. docs/tables.md describes the options."""

    model: "LogisticSpec | SGDSpec"
    roles: Roles
    reading: Reading
    robust: bool = False
    weights: str = "counts"
    lr_tests: bool = False
    linear: bool = False
    degree: int = 1
    ngrams: int = 1
    char_ngrams: int = 0
    holdout: float = 0.0
    random_state: int = 0
    max_memory: str | float | None = None
    verbose: bool = False
    validation_rows: Callable[[Block], Ints] | None = None  # picks those for SGD's early stopping

    @classmethod
    def of(cls, model: "LogisticSpec | SGDSpec", options: dict[str, Any]) -> "TableSpec":
        """From any of OPTIONS, which are checked."""
        allowed = {name: ALLOWED[name] for name in ALLOWED if name in options}
        allow.check_parameters(SimpleNamespace(**options), allowed, "TableModel")
        if model.warm_start:
            raise ValueError("warm_start cannot apply: each fit of a table learns a new encoding.")
        if picked(Roles, options).has_signs and (
            isinstance(model, SGDSpec) or options.get("degree", 1) > 1
        ):
            raise ValueError("increasing and decreasing are for logistic regression of degree 1.")
        reading = reading_of(options)
        if (limit := options.get("max_memory")) is not None:
            # Parsing makes a piece ten times as large, and several are parsed at once.
            largest = max(1 << 20, int(spare_memory(as_bytes(limit)) / 100))
            reading = reading._replace(largest_piece=min(reading.largest_piece, largest))
        own = {"model": model, "roles": picked(Roles, options), "reading": reading}
        return picked(cls, options | own)._checked()

    def _checked(self) -> "TableSpec":
        model, roles, is_sandwich = self.model, self.roles, self.is_sandwich
        if isinstance(model, SGDSpec) and not roles.offset is roles.trials is None:
            raise ValueError("offset and trials are for logistic regression.")
        if (is_sandwich or self.lr_tests) and not self.has_tests:
            raise ValueError(
                "robust, cluster, weights and lr_tests are about tests, which need logistic "
                "regression with C=inf."
            )
        is_reweighted = self.weights == "sampling" or model.class_weight is not None
        if roles.trials is not None and self.has_tests and is_reweighted:
            raise ValueError(
                "Trials are counts, so their tests cannot take sampling or class weights. Use a "
                "row for each trial."
            )
        if self.lr_tests and (is_sandwich or model.class_weight is not None):
            raise ValueError(
                "Likelihood-ratio tests do not hold with robust or clustered errors, or with "
                "sampling or class weights. The summary's Wald tests of columns do."
            )
        return self

    @property
    def is_sandwich(self) -> bool:
        return self.robust or self.weights == "sampling" or self.roles.cluster is not None

    @property
    def has_shares(self) -> bool:
        return self.roles.trials is not None or getattr(self.model, "soft_labels", False)

    @property
    def recipe(self) -> Recipe:
        model = self.model
        if isinstance(model, SGDSpec):
            needs_lines = model.penalty is None or not model.alpha
        else:  # settings by column count on one column for a number
            by_column = model.penalty_factor, model.lower_bounds, model.upper_bounds
            needs_lines = model.is_unpenalised or any(own is not None for own in by_column)
        has_curves = not (self.linear or self.degree > 1 or needs_lines)
        grams = Grams(int(self.ngrams), int(self.char_ngrams))
        alpha = model.alpha if isinstance(model, SGDSpec) else None
        return Recipe(self.has_tests, has_curves, self.degree, grams, alpha)

    @property
    def classifies(self) -> bool:
        return not isinstance(self.model, SGDSpec) or self.model.classifies

    @property
    def needs_memory(self) -> bool:
        """Only logistic regression with a given C works on rows that are elsewhere."""
        return self.model.kind != "LogisticRegression"

    @property
    def has_tests(self) -> bool:
        """Whether the fit is by maximum likelihood, for which categories need a reference level."""
        model = self.model
        return not isinstance(model, SGDSpec) and model.is_unpenalised and model.fit_intercept


def picked(kind: Any, options: dict[str, Any]) -> Any:
    """A named tuple of those options that are its fields."""
    return kind(**{name: value for name, value in options.items() if name in kind._fields})


def reading_of(options: dict[str, Any]) -> Reading:
    marks = options.get("missing", ())
    is_many = isinstance(marks, Iterable) and not isinstance(marks, str)
    return picked(Reading, options | {"missing": tuple(map(str, marks if is_many else [marks]))})


def split_keywords(keywords: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The table's options, and the estimator's parameters. Both get any `random_state`."""
    options = {name: keywords[name] for name in keywords if name in OPTIONS}
    taken = options.keys() - {"random_state"}
    return options, {name: keywords[name] for name in keywords if name not in taken}


def named_estimator(name: str, params: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The class name and the parameters that a key of ESTIMATORS means, with these `params`."""
    if name not in ESTIMATORS:
        raise ValueError(f"estimator must be one of {', '.join(ESTIMATORS)}; got {name!r}.")
    (kind, defaults), params = ESTIMATORS[name], dict(params)
    if params.get("penalty") == "firth":
        if unused := sorted(params.keys() & {"C", "alpha", "l1_ratio"}):
            raise ValueError(f"Firth's penalty leaves no use for {unused[0]}.")
        params |= {"penalty": None, "firth": True}
    if params.get("firth") and (name != "logistic" or params.get("cv") is not None):
        raise ValueError("Firth's penalty is for logistic regression, without cross-validation.")
    if name != "logistic" and "l1_ratio" in params:
        params.setdefault("penalty", "elasticnet")  # without which SGD ignores it
    if name == "logistic" and params.keys() >= {"C", "alpha"}:
        raise ValueError(both_spellings("alpha", "C"))
    if name == "logistic" and params.get("cv") is not None:
        if given := params.keys() & {"C", "alpha"}:
            raise ValueError(f"Give either {given.pop()}, or cv to choose it.")
        kind, defaults = "LogisticRegressionCV", {"use_legacy_attributes": False}
        defaults |= {} if "alphas" in params else {"Cs": 15}
        if "l1_ratio" in params:
            defaults["l1_ratios"] = [params.pop("l1_ratio")]
    return kind, defaults | params


def model_spec(kind: str, params: dict[str, Any]) -> "LogisticSpec | SGDSpec":
    """For a result of `named_estimator` other than cross-validation, which needs scikit-learn."""
    build: Any = SGDSpec if kind == "SGDClassifier" else SGDSpec.regressor
    if kind == "LogisticRegression":
        from fastlogit.logistic.spec import LogisticSpec  # slow to import

        build = LogisticSpec
    require_known(kind, params, build().params)
    return build(**params)


def require_known(kind: str, given: Iterable[str], known: Collection[str]) -> None:
    if unknown := sorted(name for name in given if name not in known):
        raise ValueError(f"{kind} has no setting {', '.join(unknown)}.")
