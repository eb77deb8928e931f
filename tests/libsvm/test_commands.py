"""wm-svm-train and wm-svm-predict, against LIBSVM's own programs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import widemargin
from widemargin.cli.libsvm.validation import density_marks

TWO, FOUR = [-1, 1], [7, -2, 30, 0]
CASES = [
    ("", TWO),
    ("-t 0 -c 2 -w0 3 -w0 0.5", [0, 1]),
    ("-t 1 -d 2 -r 1 -w7 2 -h 0", FOUR),
    ("-s 1 -n 0.45 -g 0.5", FOUR),
    ("-s 1 -t 0", [5, 3]),
    ("-s 2 -n 0.3", TWO),
    ("-s 3 -p 0.2 -c 3", None),
    ("-s 3 -t 3 -g 0.02 -r -0.1", None),
    ("-s 4 -n 0.4", None),
]
NUMBER = r"-?\d+\.?\d*(?:e[-+]\d+)?"


def assert_alike(ours, theirs, tolerance):
    """The same text around numbers that are close."""
    assert re.sub(NUMBER, "#", ours).split() == re.sub(NUMBER, "#", theirs).split()
    numbers = [np.array(re.findall(NUMBER, text), float) for text in (ours, theirs)]
    np.testing.assert_allclose(*numbers, rtol=tolerance, atol=tolerance)


def results(printed):
    return "\n".join(line for line in printed.splitlines() if "=" in line and "#iter" not in line)


@pytest.mark.parametrize(("flags", "labels"), CASES)
def test_training_prints_and_writes_what_libsvm_does(ours, theirs, files, flags, labels):
    files(labels)
    printed = ours(f"train -e 1e-8 {flags} train ours").out, theirs(f"train -e 1e-8 {flags} train theirs").out
    assert_alike(*map(results, printed), 1e-4)
    assert_alike(Path("ours").read_text(), Path("theirs").read_text(), 2e-3)


@pytest.mark.parametrize(("flags", "labels"), CASES)
@pytest.mark.parametrize("trainer", ["ours", "theirs"])
def test_both_predict_the_same_from_eithers_model(ours, theirs, files, flags, labels, trainer):
    files(labels)
    chances = int("-s 2" not in flags)  # older LIBSVMs have none for one class
    {"ours": ours, "theirs": theirs}[trainer](f"train -b {chances} {flags} train")
    for wanted in {0, chances}:
        line = f"predict -b {wanted} test train.model"
        assert ours(f"{line} ours").out == theirs(f"{line} theirs").out
        # LIBSVM couples the pairs' probabilities only roughly.
        tolerance = 3e-3 if wanted and labels == FOUR else 1e-5 if wanted else 1e-11
        assert_alike(Path("ours").read_text(), Path("theirs").read_text(), tolerance)


@pytest.mark.parametrize(("flags", "labels"), [*CASES, ("-b 1", TWO)])
def test_leave_one_out_scores_as_in_libsvm(ours, theirs, files, flags, labels):
    files(labels)
    Path("few").write_text("".join(Path("train").read_text().splitlines(keepends=True)[:40]))
    line = f"train -q -e 1e-6 -v 99 {flags} few"
    assert_alike(ours(line).out, theirs(line).out, 0.07 if "-b" in flags else 1e-4)
    assert not Path("few.model").exists()


def test_one_class_probabilities_and_the_laplace_scale_match_the_current_libsvm(ours, files):
    svmutil = pytest.importorskip("libsvm.svmutil")
    data = files()
    rows, tests = ([dict(enumerate(row, 1)) for row in X.tolist()] for X in (data.X, data.test))
    peer = svmutil.svm_train(list(data.y), rows, "-s 2 -b 1 -g 0.2 -q")
    scores = np.ravel(svmutil.svm_predict([], rows, peer, "-q")[2])
    assert density_marks(scores) == pytest.approx(peer.prob_density_marks[:10], abs=1e-9)
    ours("train -s 2 -b 1 -g 0.2 train ours")
    marks = svmutil.svm_load_model("ours").prob_density_marks[:10]
    assert marks == pytest.approx(density_marks(scores), abs=0.4)  # rows on the boundary may go either way
    svmutil.svm_save_model("theirs", peer)
    ours("predict -b 1 test theirs out")
    labels, _, chances = svmutil.svm_predict([], tests, peer, "-b 1 -q")
    assert Path("out").read_text().startswith("label normal outlier\n")
    np.testing.assert_allclose(np.loadtxt("out", skiprows=1), np.column_stack([labels, chances]))

    printed = ours("train -s 3 -b 1 -g 0.2 train").out
    scale = svmutil.svm_train(list(data.y), rows, "-s 3 -b 1 -g 0.2 -q").get_svr_probability()
    assert float(printed.split("sigma= ")[1]) == pytest.approx(scale, rel=0.15)


def test_a_precomputed_kernel_may_be_a_shuffled_subset(ours, theirs, files):
    data = files(FOUR)
    kernel = data.X @ data.X.T + 1
    for name, rows in ("train", range(119, 30, -2)), ("test", range(30)):
        entries = ((row, " ".join(f"{j}:{v}" for j, v in enumerate(kernel[row], 1))) for row in rows)
        Path(name).write_text("".join(f"{data.y[row]} 0:{row + 1} {text}\n" for row, text in entries))
    ours("train -t 4 -e 1e-8 train ours")
    theirs("train -t 4 -e 1e-8 train theirs")
    assert_alike(Path("ours").read_text(), Path("theirs").read_text(), 1e-3)
    assert ours("predict test theirs a").out == theirs("predict test ours b").out
    assert Path("a").read_text() == Path("b").read_text()


def test_a_precomputed_kernel_may_be_asymmetric_in_its_last_digits_alone(ours, theirs, files):
    data = files(TWO)

    def write(kernel):
        entries = (" ".join(f"{j}:{value:.4f}" for j, value in enumerate(row, 1)) for row in kernel)
        Path("data").write_text("".join(f"{data.y[i]} 0:{i + 1} {text}\n" for i, text in enumerate(entries)))

    kernel = np.exp(-np.square(data.X[:, None] - data.X).sum(axis=2) / 6)
    write(kernel + np.random.default_rng(0).normal(0, 1e-4, kernel.shape))
    ours("train -t 4 data ours")
    theirs("train -t 4 data theirs")
    assert ours("predict data ours a").out == theirs("predict data theirs b").out
    write(kernel[::-1])
    assert "not symmetric" in ours("train -t 4 data ours", 1).err


@pytest.mark.parametrize(
    ("flags", "labels"), [("-w1 0", TWO), ("-t 0 -w-1 0", TWO), ("-w7 0", FOUR), ("-w7 0 -w0 0 -w-2 0", FOUR)]
)
def test_a_class_of_weight_zero_is_never_predicted(ours, theirs, files, flags, labels):
    files(labels)
    ours(f"train {flags} train ours")
    theirs(f"train {flags} train theirs")
    assert ours("predict test ours a").out == theirs("predict test theirs b").out
    assert Path("a").read_text() == Path("b").read_text()


@pytest.mark.parametrize("text", ["3 1:1\n3 1:2\n", "1\n2\n2\n", "1 0:1\n2 2000000000:1\n"])
@pytest.mark.parametrize("flags", ["-b 0", "-b 1"])
def test_degenerate_files_give_models_that_both_read(ours, theirs, text, flags):
    Path("data").write_text(text)
    ours(f"train {flags} data")
    assert ours(f"predict {flags} data data.model a").out == theirs(f"predict {flags} data data.model b").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train -s 5 data", "ERROR: unknown svm type"),
        ("train -c 0 data", "ERROR: C <= 0"),
        ("train -c ten data", "-c needs a number"),
        ("train -c10 data", "put a space"),
        ("train data -c 10", "options come before"),
        ("train -v 1 data", "n must >= 2"),
        ("train -s 1 -n 0.9 data", "ERROR: specified nu is infeasible"),
        ("train -t 4 data", "first column must be 0:sample_serial_number"),
        ("train -t 0 -c inf data", "ERROR: "),
        ("train -t 0 -c inf -v 5 data", "no hard margin"),
        ("train absent", "can't open input file absent"),
        ("train data absent/model", "can't save model to file absent/model"),
        ("train data data", "would overwrite"),
        ("train broken", "Wrong input format at line 2"),
        ("train reals", "label 1.7 is not a 32-bit integer"),
        ("predict -b 1 data data.model out", "Model does not support probabiliy estimates"),
        ("predict data data out", "can't open model file data"),
        ("predict data cut out", "vectors follow"),
        ("predict broken data.model out", "Wrong input format at line 2"),
        ("predict data data.model data.model", "would overwrite"),
    ],
)
def test_a_mistake_is_named_and_changes_no_file(ours, line, message):
    Path("data").write_text("1 1:1\n2 1:2\n1 1:3\n1 1:4\n1 1:0\n")
    Path("broken").write_text("1 1:1\n2 1:x\n")
    Path("reals").write_text("1.7 1:1\n2 1:2\n")
    Path("out").write_text("old")
    ours("train data")
    Path("cut").write_text("".join(Path("data.model").read_text().splitlines(keepends=True)[:-1]))
    before = {path: path.read_text() for path in Path().iterdir()}
    assert message in ours(line, status=1).err
    assert {path: path.read_text() for path in Path().iterdir()} == before


@pytest.fixture
def program(monkeypatch):
    """The commands as programs, in which importing scikit-learn fails."""
    monkeypatch.setenv("PYTHONPATH", str(Path(widemargin.__file__).parents[1]))
    imports = "import sys; sys.modules['sklearn'] = None; from widemargin.cli.libsvm import"
    for name in "train", "predict", "scale":
        Path(f"wm-{name}").write_text(f"#!{sys.executable}\n{imports} {name}; {name}.main()\n")
        os.chmod(f"wm-{name}", 0o755)


def test_the_programs_run_without_scikit_learn(program, files):
    files(TWO)
    line = (
        "./wm-scale train > scaled && ./wm-train -q -b 1 scaled && ./wm-predict scaled scaled.model /dev/null"
    )
    assert "Accuracy = " in subprocess.check_output(line, shell=True, text=True)


@pytest.mark.skipif(not shutil.which("svm-grid"), reason="needs LIBSVM's grid.py")
def test_libsvms_grid_search_runs_on_ours(program, ours, files):
    files(TWO)
    line = "svm-grid -svmtrain ./wm-train -gnuplot null -out null -log2c -9,1,10 -log2g -3,-3,1 train"
    cost, gamma, rate = subprocess.check_output(line.split(), text=True).split()[-3:]
    rates = {
        c: float(ours(f"train -c {c} -g 0.125 -v 5 train").out.split()[-1][:-1])
        for c in ("0.001953125", "2.0")
    }
    assert gamma == "0.125" and float(rate) == rates[cost] == max(rates.values()) > 75


def test_a_large_model_decides_rows_beside_the_boundary_as_libsvm_does(ours, theirs):
    points = np.random.default_rng(0).uniform(0.1, 2, (400, 2)).tolist()
    header = (
        "svm_type c_svc\nkernel_type rbf\ngamma 1\nnr_class 2\ntotal_sv 800\nrho 0\nlabel 1 -1\nnr_sv 400 400"
    )
    mirrored = [f"{side} 1:{side * x} 2:{y}" for side in (1, -1) for x, y in points]
    Path("model").write_text("\n".join([header, "SV", *mirrored, ""]))
    Path("rows").write_text(
        "".join(f"{side} 1:{side * (x / 2) ** 7} 2:{y}\n" for side in (1, -1) for x, y in points)
    )
    assert ours("predict rows model a").out == theirs("predict rows model b").out
    assert np.loadtxt("a").tolist() == [1] * 400 + [-1] * 400
