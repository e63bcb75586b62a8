"""From files to models. Commands are whole processes, start-up included."""

import json
import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from bench import synthetic
from bench.cases import Case, have_real_data

PIPELINE = """
import pickle, sys, pandas
from bench.pipeline import careful_pipeline
frame = pandas.read_csv(sys.argv[1])
y = frame.pop("label")
pickle.dump(careful_pipeline(frame).fit(frame, y), open(sys.argv[1] + ".pickle", "wb"))
"""
PIPELINE_PREDICTS = """
import pickle, sys, pandas
model = pickle.load(open(sys.argv[1] + ".pickle", "rb"))
pandas.DataFrame(model.predict_proba(pandas.read_csv(sys.argv[1]))).to_csv(sys.stdout, index=False)
"""


def process(*arguments):
    """Its output and its peak memory in MB."""
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=output, stderr=output
        )
        _, child.returncode, usage = os.wait4(child.pid, 0)
        output.seek(0)
        text = output.read(100_000)
    assert not child.returncode, text
    return text, usage.ru_maxrss / 1024


def commands(*arguments):
    """A contestant that runs Python with these arguments, {} standing for the data's path."""

    def contestant(path):
        yield partial(process, *(each.replace("{}", str(path)) for each in arguments))

    return contestant


def census_file(n_rows, with_models=False):
    path = Path(os.environ["BENCH_FOLDER"], f"census{n_rows}.csv")
    if not path.exists():
        synthetic.census(n_rows).to_csv(path, index=False)
    if with_models and not Path(f"{path}.pickle").exists():
        process("-c", PIPELINE, path)
    if with_models:
        process("-m", "fastlogit", "fit", path, "-y", "label", "-o", f"{path}.model")
    return path


def our_row(frame):
    import fastlogit

    yield partial(fastlogit.fit(frame, "label").predict_one, frame.to_dict("records")[0])


def pipeline_row(frame):
    from bench.pipeline import careful_pipeline

    y = frame.pop("label")
    yield partial(careful_pipeline(frame).fit(frame, y).predict_proba, frame[:1])


def click_files():
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    path = Path(os.environ["BENCH_FOLDER"], "clicks")
    if Path(f"{path}.vw").exists():
        return path
    table = synthetic.click_log(5_000_000)
    csv.write_csv(table, f"{path}.csv", csv.WriteOptions(quoting_style="none"))
    spaces = {"c0": "|a ", "c1": "|b ", "c2": "|c ", "c3": "|d ", "c4": "|f "}  # for crosses
    fields = [
        pc.binary_join_element_wise(spaces.get(name, "") + name, table[name], "=")
        for name in table.column_names[1:]
    ]
    lines = pc.binary_join_element_wise(pc.if_else(pc.equal(table[0], 1), "1", "-1"), *fields, " ")
    csv.write_csv(
        pa.table([lines], ["line"]),
        f"{path}.vw",
        csv.WriteOptions(include_header=False, quoting_style="none"),
    )
    return path


def small_log(name):
    """A real file, and the same in Vowpal Wabbit's format."""
    import pandas as pd

    path, source = Path(os.environ["BENCH_FOLDER"], name), Path(os.environ["FASTLOGIT_DATA"], name)
    if name.startswith("sms"):
        frame = pd.read_csv(source, sep="\t", quoting=3, names=["click", "text"])
        frame["click"] = frame.click == "spam"
        fields = [re.findall(r"\w+", text.lower()) for text in frame.text]
    else:
        frame = pd.read_csv(source).drop(columns="Id").rename(columns={"Label": "click"})
        rows = (row.dropna().items() for _, row in frame.drop(columns="click").iterrows())
        fields = [[f"{k}{':' if k[0] == 'I' else '='}{v}" for k, v in row] for row in rows]
    frame.to_csv(f"{path}.csv", index=False)
    lines = (
        f"{2 * y - 1} |f {' '.join(row)}\n" for y, row in zip(frame.click, fields, strict=True)
    )
    Path(f"{path}.vw").write_text("".join(lines))
    return path


def progressive_loss(_, result):
    theirs = re.search(r"average loss = (\S+)", result[0])
    return float(theirs[1]) if theirs else json.loads(result[0])["progressive_log_loss"]


def peak_memory(_, result):
    return result[1]


def stream_case(name, data, our_options="", their_options=""):
    ours = "-m fastlogit stream {}.csv -y click -o {}.model -q --json " + our_options
    theirs = "-m vowpalwabbit -d {}.vw -b 22 --loss_function=logistic -f {}.weights "
    peers = {"Vowpal Wabbit": commands(*(theirs + their_options).split())}
    name = f"`stream`, {name} (log loss)"
    return Case(name, data, commands(*ours.split()), peers, progressive_loss)


def click_records():
    return synthetic.click_log(20_000).to_pandas()


def text_records():
    import pandas as pd

    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{k}" for k in row) for row in rng.zipf(1.2, (20_000, 15)) % 30_000]
    return pd.DataFrame({"click": rng.integers(2, size=len(texts)), "text": texts})


def our_record(frame):
    import fastlogit

    yield partial(fastlogit.stream(frame, "click").predict_one, frame.to_dict("records")[0])


def vowpal_wabbit_record(frame):
    from vowpalwabbit import Workspace

    model = Workspace("--quiet -b 22 --loss_function logistic --link logistic")
    for label, *cells in frame.to_numpy()[::-1]:
        line = "|f " + " ".join(f"{j}={cell}" for j, cell in enumerate(cells))
        model.learn(f"{2 * label - 1} {line}")
    yield partial(model.predict, line)


def record_case(name, data):
    peers = {"Vowpal Wabbit": vowpal_wabbit_record}
    return Case(f"`predict_one`, a stream's model, {name}", data, our_record, peers)


def predict_case(n_rows):
    ours = commands("-m", "fastlogit", "predict", "{}.model", "{}")
    peers = {"pipeline": commands("-c", PIPELINE_PREDICTS, "{}")}
    return Case(f"`predict`, {n_rows:,} rows", partial(census_file, n_rows, True), ours, peers)


def fit_case(name, n_rows, *check):
    ours = commands("-m", "fastlogit", "fit", "{}", "-y", "label", "-o", "{}.model")
    peers = {"pipeline": commands("-c", PIPELINE, "{}")}
    return Case(name, partial(census_file, n_rows), ours, peers, *check)


def starting(code):
    return commands("-c", code + "; LogisticRegression().fit([[0], [1]], [0, 1])")


CASES = [
    fit_case("`fit`, 1,000,000 rows (peak MB)", 1_000_000, peak_memory),
    fit_case("`fit`, 10,000 rows", 10_000),
    predict_case(1_000_000),
    predict_case(100),
    Case(
        "`predict_one`, 14 fields",
        partial(synthetic.census, 20_000),
        our_row,
        {"pipeline": pipeline_row},
    ),
    record_case("20 fields", click_records),
    record_case("15 words", text_records),
    stream_case("5,000,000 × 20", click_files),
    stream_case(
        "the same with three crosses", click_files, "--cross c0:c1,c1:c2,c2:c3", "-q ab -q bc -q cd"
    ),
    Case(
        "Import and a first fit",
        str,
        starting("from fastlogit import LogisticRegression"),
        {"scikit-learn": starting("from sklearn.linear_model import LogisticRegression")},
    ),
]
if have_real_data():
    CASES += [
        stream_case(name, partial(small_log, name))
        for name in ("criteo_sample.csv", "sms_spam.tsv")
    ]
