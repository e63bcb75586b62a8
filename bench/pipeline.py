"""What a careful user of pandas and scikit-learn would write for a table."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def careful_pipeline(frame, text=None, C=1.0, rare=10):
    numbers = list(frame.select_dtypes(np.number))
    levels = [name for name in frame if name not in numbers and name != text]
    steps = [
        (
            make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler()),
            numbers,
        ),
        (OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=rare), levels),
    ]
    steps += [] if text is None else [(TfidfVectorizer(sublinear_tf=True), text)]
    return make_pipeline(make_column_transformer(*steps), LogisticRegression(C=C, max_iter=2000))


def read(folder, name):
    """The features that such a user would keep, and the target."""
    target, dropped, options = TABLES[name]
    frame = pd.read_csv(folder / name, **options).rename(columns=str)
    return frame.drop(columns=[target, *dropped]), frame[target]


TABLES = {
    "adult.data.gz": ("14", [], {"header": None, "skipinitialspace": True}),
    "bank-additional.csv": ("y", [], {"sep": ";"}),
    "titanic.csv": ("Survived", ["PassengerId", "Name", "Ticket", "Cabin"], {}),
    "credit_default.csv.gz": ("default_payment_next_month", ["ID"], {}),
    "covtype_15k.csv.gz": ("Cover_Type", ["Id"], {}),
    "sms_spam.tsv": ("0", [], {"header": None, "sep": "\t", "quoting": 3}),
    "higgs_7k.tsv.gz": ("0", [], {"header": None, "sep": "\t"}),
    "SAheart.csv": ("chd", ["row.names"], {}),
    "iris.data": ("4", [], {"header": None}),
    "horseColicTraining.txt": ("21", [], {"header": None, "sep": "\t"}),
    "criteo_sample.csv": ("Label", ["Id"], {}),
}
