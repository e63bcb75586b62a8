"""Weights, the positive class, deciles and holdouts by a column."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import cross_val_score

import fastlogit
from fastlogit.data.store import Store
from fastlogit.tables import holdout_rules
from tests.tables.samples import command


def visits(n=1000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    return pd.DataFrame(
        {
            "x": x,
            "day": pd.Timestamp("1969-12-01") + pd.to_timedelta(rng.integers(0, 60, n), "D"),
            "shop": rng.choice([f"shop {k}" for k in range(40)], n),
            "w": rng.integers(0, 5, n),
            "y": np.where(x + rng.logistic(size=n) > 1, "left", "stayed"),
            "size": np.array(["s", "m", "l"])[np.digitize(x + rng.normal(size=n), [-0.5, 0.5])],
            "value": x + rng.normal(size=n),
        }
    )


def binary_figures(truth, chosen, p, weight):
    given = {"sample_weight": weight}
    return {
        "accuracy": metrics.accuracy_score(truth, chosen, **given),
        "log_loss": metrics.log_loss(truth, p, **given),
        "auc": metrics.roc_auc_score(truth, p, **given),
        "brier": metrics.brier_score_loss(truth, p, **given),
        "precision": metrics.precision_score(truth, chosen, **given),
        "recall": metrics.recall_score(truth, chosen, **given),
    }


@pytest.mark.parametrize("threshold", [None, 0.3])
@pytest.mark.parametrize(("target", "label"), [("y", "left"), ("y", "stayed"), ("size", "m")])
def test_weighted_figures_of_one_class_match_scikit_learn(target, label, threshold):
    frame = visits()[["x", "w", target]]
    model = fastlogit.fit(frame, target, weight="w")
    got = model.evaluate(frame, threshold=threshold, positive=label.upper())
    p = model.predict_proba(frame)[:, list(model.classes_).index(label)]
    truth, chosen = frame[target] == label, p >= 0.3 if threshold else model.predict(frame) == label
    sizes = {"rows": (frame.w > 0).sum(), "weight": frame.w.sum()}
    assert got.figures == pytest.approx(binary_figures(truth, chosen, p, frame.w) | sizes)
    assert (got.confusion == metrics.confusion_matrix(truth, chosen, sample_weight=frame.w)).all()
    assert "weighted by w" in " ".join(got.notes)


@pytest.mark.parametrize("target", ["y", "size", "value"])
def test_whole_weights_equal_repeated_rows(target):
    frame = visits()[["x", "w", target]]
    kind = "sgd-regressor" if target == "value" else "logistic"
    model, bare = fastlogit.fit(frame, target, weight="w", estimator=kind), frame.drop(columns="w")
    want = model.evaluate(bare.loc[bare.index.repeat(frame.w)])
    assert "no weight column" in want.notes[0]
    for got in model.evaluate(frame), model.evaluate(frame.assign(w=1), sample_weight=frame.w):
        figures = got.figures | {"rows": got.weight}
        assert figures == pytest.approx(want.figures | {"weight": want.rows})
        assert got.calibration == pytest.approx(want.calibration)
        assert got.deciles == (want.deciles and [*map(pytest.approx, want.deciles)])
    with pytest.raises(ValueError, match="1000 rows"):
        model.score(frame, sample_weight=[1, 2])
    if target == "size":
        precision, recall, *_ = metrics.precision_recall_fscore_support(
            frame[target], model.predict(frame), average="macro", sample_weight=frame.w
        )
        assert (got.precision, got.recall) == pytest.approx((precision, recall))
    assert cross_val_score(model, frame.drop(columns=target), frame[target]).min() > 0.2


def test_deciles_are_tenths_of_the_sorted_rows():
    frame = visits()[["x", "y"]]
    model = fastlogit.fit(frame, "y", positive="left", linear=True)
    p, got = model.predict_proba(frame)[:, 0], model.evaluate(frame)
    order, table = np.argsort(-p).reshape(10, -1), pd.DataFrame(got.deciles)
    events = (frame.y == "left").to_numpy()[order].sum(axis=1)
    want = [range(1, 11), [100] * 10, events, p[order].mean(axis=1), events / 100]
    want += [events / events.mean(), events.cumsum() / events.sum()]
    np.testing.assert_allclose(table.T, want)
    np.testing.assert_allclose(got.calibration[::-1], table[["rows", "predicted", "rate"]])


@pytest.mark.parametrize("strays", [[0], [0, 1, 2, 3]])
def test_a_stray_class_moves_the_figures_little(strays):
    frame = visits()[["x", "y"]]
    clean = fastlogit.fit(frame, "y", holdout=0.2).holdout_
    frame.loc[strays, "y"] = "lfet"
    got = fastlogit.fit(frame, "y", holdout=0.2).holdout_
    assert got.auc == pytest.approx(clean.auc, abs=0.01)
    assert got.log_loss < clean.log_loss + 37 / 200


@pytest.mark.parametrize(
    "options",
    [{}, {"cv": 3}, {"estimator": "sgd"}, {"class_weight": {"left": 3}}, {"penalty": None}],
)
def test_the_positive_class_comes_second(options, tmp_path):
    frame = visits()[["x", "y"]]
    usual = fastlogit.fit(frame, "y", **options)
    fastlogit.fit(frame, "y", positive=" LEFT", **options).save(tmp_path / "model")
    model = fastlogit.load(tmp_path / "model")
    if "estimator" in options:
        model.partial_fit(frame), usual.partial_fit(frame)
    assert list(model.classes_[::-1]) == list(model.estimator_.classes_) == ["stayed", "left"]
    np.testing.assert_allclose(
        model.decision_function(frame), usual.decision_function(frame), 0, 1e-4
    )
    p = model.predict_proba(frame)
    np.testing.assert_allclose(p, usual.predict_proba(frame), atol=1e-5)
    assert model.predict_one({"x": frame.x[0]})["p_left"] == pytest.approx(p[0, 0])
    assert (model.predict(frame) == usual.predict(frame)).all()


def test_a_positive_class_turns_no_scorer_around():
    frame = visits()[["x", "y"]]
    model = fastlogit.fit(frame, "y", positive="left", cv=3, scoring="roc_auc")
    assert model.estimator_.scores_.max() > 0.7
    assert metrics.get_scorer("roc_auc")(model, frame[["x"]], frame.y) > 0.7


def test_the_commands_take_a_positive_class(tmp_path, capfd):
    data, path, frame = tmp_path / "data.csv", tmp_path / "model", visits()[["x", "y"]]
    frame.assign(y=(frame.y == "left") * 1).to_csv(data, index=False)
    assert command(capfd, "stream", data, "-y", "y", "--positive", "0.0", "-o", path)[0] == 0
    own = json.loads(command(capfd, "evaluate", path, data, "--json")[1])
    other = json.loads(command(capfd, "evaluate", path, data, "--json", "--positive", 1)[1])
    assert (own["classes"], other["classes"]) == ([1, 0], [0, 1])
    assert own["auc"] == pytest.approx(other["auc"]) and own["auc"] > 0.7
    assert "not among the classes" in command(capfd, "evaluate", path, data, "--positive", 7)[2]
    with pytest.raises(ValueError, match="needs two classes"):
        fastlogit.fit(visits(), "size", positive="m")


@pytest.mark.parametrize("as_number", [False, True])
def test_the_latest_rows_are_held_out_and_teach_nothing(as_number, tmp_path):
    frame = visits()[["x", "day", "w", "y"]].query("w > 0")
    frame.loc[::50, "day"] = None
    if as_number:
        frame["day"] = (frame.day - pd.Timestamp(0)).dt.days - 20.0
    options = {"weight": "w", "numeric": ["day"] * as_number}
    cut = min(frame.day.dropna(), key=lambda day: abs((frame.day >= day).mean() - 0.2))
    frame.to_csv(tmp_path / "data.csv", index=False)
    model = fastlogit.fit(tmp_path / "data.csv", "y", holdout_by="day", **options)
    alone = fastlogit.fit(frame[~(frame.day >= cut)], "y", **options)
    assert model.figures_ == pytest.approx(alone.evaluate(frame[frame.day >= cut]).figures)


def test_groups_are_held_out_whole_however_they_are_spelled():
    frame = visits()[["x", "shop", "y"]]
    frame["w"] = 2.0 ** frame.shop.str[5:].astype(int).mod(20)  # the total names the shops
    frame = frame.assign(shop=frame.w.map("shop {:.0f}".format)).groupby("shop").head(30)
    frame.loc[::3, "shop"] = frame.shop.str.upper() + " "
    totals = set()
    for seed in range(3):
        options = {"weight": "w", "drop": "shop", "random_state": seed}
        got = fastlogit.fit(frame, "y", holdout_by="shop", **options).holdout_
        assert (got.rows, got.weight % 30, int(got.weight // 30).bit_count()) == (120, 0, 4)
        totals.add(got.weight)
    assert len(totals) == 3


@pytest.mark.parametrize("share", [0.001, 0.2, 0.5, 0.999])
@pytest.mark.parametrize("seed", range(5))
def test_the_rules_come_as_near_as_they_can(share, seed):
    sizes = np.random.default_rng(seed).integers(1, 100, 2 + 2 * seed)
    keys = np.repeat(np.arange(len(sizes)), sizes)
    values, wanted = (keys - 2) * 1e-3, share * len(keys)
    with Store(0) as groups, Store(0) as moments:
        for part in np.array_split(np.arange(len(keys)), 3):
            groups.add(keys[part], 1), moments.add(values[part], 1)
        by_group = holdout_rules.whole_groups(groups, share, seed)(keys).sum()
        by_value = holdout_rules.highest(moments, share)(values).sum()
    sums = [sum(c) for k in range(1, len(sizes)) for c in itertools.combinations(sizes, k)]
    assert abs(by_group - wanted) == min(abs(np.array(sums) - wanted))
    assert abs(by_value - wanted) == min(abs(sizes[:0:-1].cumsum() - wanted))


@pytest.mark.parametrize("value", ["a", "2024-01-01"])
def test_one_value_cannot_be_split(value):
    with pytest.raises(ValueError, match="two different values"):
        fastlogit.fit(visits().assign(same=value), "y", holdout_by="same")


@pytest.mark.parametrize("by", [None, "day", "shop"])
def test_dask_holds_out_the_same_rows(by):
    dd = pytest.importorskip("dask.dataframe")
    frame = visits().sort_values("day", ignore_index=True)
    options = {"weight": "w", "holdout": 0.3, "holdout_by": by, "positive": "left"}
    got = fastlogit.fit(dd.from_pandas(frame, npartitions=7), "y", **options)
    want = fastlogit.fit(frame, "y", **options)
    assert got.figures_ == pytest.approx(want.figures_, rel=1e-4)
