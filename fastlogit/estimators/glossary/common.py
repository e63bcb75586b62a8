"""What all estimators of arrays take and learn."""

DATA = """
X : {array-like, sparse matrix} of shape (n_samples, n_features)
    The rows, as numbers. float32 and float64 arrays and CSR matrices are read without a copy.
y : array-like of shape (n_samples,)
    Each row's class, or for a regression its target.
sample_weight : array-like of shape (n_samples,) or None
    Each row's weight, which is not negative. None weighs them equally.
coef_init : array-like of the shape of `coef_`, or None
    The coefficients to start from.
intercept_init : array-like of the shape of `intercept_`, or None
    The intercepts to start from.
"""

PARAMETERS = """
fit_intercept : bool
    Whether to fit an intercept. No penalty applies to it.
class_weight : dict, "balanced" or None
    A factor for each class's rows. "balanced" gives every class the same total.
n_jobs : int or None
    The number of threads, which changes no bit of the result. None takes OMP_NUM_THREADS if that
    is set, and else all cores.
verbose : int or bool
    Whether to show a progress bar on standard error.
warm_start : bool
    Whether `fit` starts from the last fit's coefficients.
history : {"epoch", "update"} or None
    Whether to record the coefficients and the loss in `history_`, and how often.
"""

ATTRIBUTES = """
n_features_in_ : int
    The number of columns that `fit` saw.
feature_names_in_ : ndarray of shape (n_features,)
    Their names, if X was a data frame whose names are all strings."""

CLASSIFIER_ATTRIBUTES = f"""
classes_ : ndarray of shape (n_classes,)
    The labels, sorted.
coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    The coefficients. For two classes there is one row, which is for `classes_[1]`.
intercept_ : ndarray of shape (1,) or (n_classes,)
    The intercepts.{ATTRIBUTES}"""

HISTORY = """
history_ : Bunch
    With `history`: `coef`, `intercept` and `loss` after each step."""
