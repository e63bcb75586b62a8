"""What table models take and learn."""

PARAMETERS = """
X : path or data frame
    A file, a pattern, a folder or a list of those; a pandas, polars, Arrow or Dask frame; or a
    dict of columns.
y : array-like of shape (n_samples,) or None
    The target, if X does not hold it.
sample_weight : array-like of shape (n_samples,) or None
    The rows' weights, if X does not hold them.
estimator : fastlogit estimator or None
    What to fit to the encoded rows. None is `LogisticRegression()`.
target : str, int or None
    The column to predict: its name, or its number from 1.
weight : str, int or None
    The column of the rows' weights.
drop : str, int or list of them
    Columns to leave out. These and the next five may be names, numbers or patterns such as "C*".
categorical : str, int or list of them
    Columns to treat as categories.
text : str, int or list of them
    Columns to treat as free text.
numeric : str, int or list of them
    Columns to treat as numbers. Any other cell in them counts as a gap, and is reported.
increasing : str, int or list of them
    Numbers or dates that may only raise the odds of the second class.
decreasing : str, int or list of them
    Numbers or dates that may only lower them.
cross : str or list of str
    Pairs of categories or numbers, such as "region:age", whose combinations get effects too.
reference : mapping, str or list of str
    The level that a category's others are compared with, by column or as "COLUMN=LEVEL".
positive : label or None
    Of two classes, the one that odds, thresholds, precision and recall refer to. In a fit it
    becomes the second class. `evaluate` also takes one of many, against the rest.
linear : bool
    Whether numbers and dates are straight lines, and not curves.
ngrams : int
    The most words in a row that make a feature of text. 2 adds word pairs.
char_ngrams : int
    The most characters in a row that make a feature of text, or 0 for none.
holdout_by : str, int or None
    The column by which to hold rows out: the latest if it has dates, or else whole groups.
    Without `holdout`, the share is 0.2.
offset : str, int or None
    The column that is added to the log odds as it is. Later tables need it too.
trials : str, int or None
    The column of each row's number of trials. The target is then its count of events, or share.
cluster : str, int or None
    The column of groups within which rows are not independent, for clustered standard errors.
robust : bool
    Whether standard errors are of the sandwich kind, HC0.
weights : {"counts", "sampling"}
    What a weight of 3 means to the tests: three rows alike, or one row that stands for three.
lr_tests : bool
    Whether to fit again without each column, for likelihood-ratio tests in the summary.
degree : int
    The highest degree of the products of numbers to add.
holdout : float
    The share of rows to evaluate on instead of training.
random_state : int
    The seed of the holdout.
max_memory : str, float or None
    A limit on the whole process, such as "700M". Rows that do not fit go to disk.
encoding : str
    Of a text file.
header : bool or None
    Whether the first row has names. None infers it.
decimal : {".", ","} or None
    The decimal mark. None infers it.
day_first : bool or None
    Whether 01/02/2024 is in February. None infers it.
missing : str or list of str
    More marks for a gap.
default_missing : bool
    Whether the usual marks, such as NA, are gaps. An empty cell always is.
verbose : bool
    Whether to show progress bars on standard error.
threshold : float or None
    Of two classes, predict the second from this probability up.
row : mapping
    One row's values by column name. None is a gap.
level : float
    Of the confidence intervals.
table : str
    The name of the table or view to score.
ids : str or list of str
    Columns for the query to copy, first.
path : path
    The file to write.
"""

FIT = """
data : path or data frame
    A file, a pattern, a folder or a list of those; a pandas, polars, Arrow or Dask frame; or a
    dict of columns.
estimator : {"logistic", "sgd", "sgd-regressor"} or fastlogit estimator
    What to fit to the encoded rows.
**params : dict
    Those of `TableModel`, and then the estimator's. With `cv`, logistic regression chooses C by
    cross-validation.
"""

STREAM = """
data : path, data frame, list of them or None
    What to read, in turn. "-" is standard input. None is for `resume`. A Dask frame, or any
    iterable of frames, is read part by part.
output : path or None
    Where to save the model. Checkpoints are kept beside it.
resume : bool
    Whether to go on from the checkpoint of `output`.
from_model : TableModel, path or None
    A finished stream's model to go on from, with its settings. It stays as it is.
**options : dict
    The options of `fastlogit stream`, with underscores: those of `TableModel` that name and read
    columns, and others such as `bits`, `classes` and `checkpoint_every`.
"""

ATTRIBUTES = """
classes_ : ndarray of shape (n_classes,) or None
    The labels, sorted unless `positive` chose the second; None for a regression.
estimator_ : fastlogit estimator
    The one that was fitted to the encoded rows.
notes_ : list of str
    What was inferred about the file and its columns.
holdout_ : Evaluation or None
    Of the held-out rows.
figures_ : dict or None
    Its figures, or a stream's, which a model file keeps.
unseen_ : dict
    By column, how many levels `predict_one` has met that training did not.
predictor_ : Predictor
    The encoding and the coefficients, as a model file holds them."""
