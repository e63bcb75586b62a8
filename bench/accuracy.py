"""Prints the table of docs/tables.md that compares curves with lines and with gradient boosting.

python -m bench.accuracy
"""

import os
import warnings
from pathlib import Path

from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

from bench.pipeline import read
from fastlogit import TableModel

FILES = {
    "Credit default": "credit_default.csv.gz",
    "Adult": "adult.data.gz",
    "Bank marketing": "bank-additional.csv",
    "HIGGS sample": "higgs_7k.tsv.gz",
    "South African heart disease": "SAheart.csv",
}


def main():
    warnings.filterwarnings("ignore", ".* not seen in training")
    tables = {name: read(Path(os.environ["FASTLOGIT_DATA"]), file) for name, file in FILES.items()}
    tables["Breast cancer"] = load_breast_cancer(return_X_y=True, as_frame=True)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    boosting = HistGradientBoostingClassifier(early_stopping=True, random_state=0)
    for name, (X, y) in tables.items():
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        losses = (
            -cross_val_score(model, X, y, cv=folds, scoring="neg_log_loss").mean()
            for model in (TableModel(linear=True), TableModel(), boosting)
        )
        print(f"| {name} | {' | '.join(f'{loss:.4f}' for loss in losses)} |")


if __name__ == "__main__":
    main()
