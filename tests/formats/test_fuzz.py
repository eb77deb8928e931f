"""Damaged files end in a clear error or a usable result. WIDEMARGIN_FUZZ_ROUNDS makes the run longer."""

import json
import os
import random
import re
import tracemalloc
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from formats.model_catalogue import MAKERS, answers, fitted

from widemargin import ModelFileError, load, load_libsvm, save
from widemargin.cli.libsvm import predict, scale, train
from widemargin.cli.libsvm.command import execute
from widemargin.formats.libsvm_data import LibsvmFormatError, read_libsvm

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
ROUNDS = int(os.environ.get("WIDEMARGIN_FUZZ_ROUNDS", "80"))
MOST_BYTES = 100 << 20
WORDS = (
    b"0 -1 1 2 3 0.5 1e308 1e-320 1e999 nan inf 2147483646 99999999999999999999 : # . - e qid: \xff \x00 SV"
)
PIECES = [*WORDS.split(), b"", b" ", b"\n", b"\r", b"\t"]
DATA = b"+1 1:0.5 3:-2e-3\n2 2:1 3:.25\n-1 1:0.12345678901234567 # note\n2 1:1\n-1 2:-1\n1 3:4\n"
VALUES = [None, True, -1, 0, 2, 2**70, 0.5, "", "rbf", "precomputed", [], [1], {}, {"$float": "nan"}]


def mutants(content, seed=0):
    choose = random.Random(seed)
    for _ in range(ROUNDS):
        parts = re.split(rb"([ :\n])", content)
        for _ in range(choose.randint(1, 3)):
            start, length = choose.randrange(len(parts) + 1), choose.choice([0, 1, 1, 1, 2, 9, 999])
            parts[start : start + length] = [choose.choice(choose.choice([PIECES, parts or PIECES]))]
        yield b"".join(parts)


@pytest.fixture(autouse=True)
def within_memory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").write_bytes(DATA)
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < MOST_BYTES


def run(command, line):
    """Anything but the command's own one-line errors escapes from `execute`."""
    return execute(getattr(command, command.__name__.split(".")[-1]), "", line.split())


def plainly_read(content):
    """The format again, in the simplest Python."""
    number, rows = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", []
    for line in re.split("\r\n|\r|\n", content.decode(errors="replace")):
        if line := line.split("#")[0].strip(" \t"):
            line = re.sub(r"^([^ \t]+)([ \t]+qid:[^ \t]*)+", r"\1", line)
            if not re.fullmatch(rf"{number}(?:[ \t]+\d+:{number})*", line):
                return None
            rows.append([float(word) for word in line.replace(":", " ").split()])
    is_valid = all(
        np.isfinite(row).all() and (np.diff([-1, *row[1::2], 2**31 - 1]) > 0).all() for row in rows
    )
    return rows if rows and is_valid else None


def test_the_data_reader_agrees_with_a_plain_one(tmp_path):
    for content in mutants(DATA):
        (tmp_path / "data").write_bytes(content)
        try:
            rows, labels = read_libsvm("data")
            ends, entries = 2 * rows.indptr, np.column_stack([rows.indices, rows.data]).ravel().tolist()
            found = [[label, *entries[ends[row] : ends[row + 1]]] for row, label in enumerate(labels)]
        except ValueError as error:
            assert isinstance(error, LibsvmFormatError) or "no rows" in str(error)
            found = None
        assert found == plainly_read(content), content


@pytest.mark.parametrize("flags", ["-b 1", "-s 3 -t 1 -b 1", "-s 2 -t 0"])
def test_damaged_libsvm_models(tmp_path, flags):
    assert run(train, f"{flags} data model") == run(predict, "data model out") == 0
    tracemalloc.start()
    statuses = set()
    for content in mutants((tmp_path / "model").read_bytes()):
        (tmp_path / "model").write_bytes(content)
        statuses.add(run(predict, f"-b {int('-b' in flags)} data model out"))
        with suppress(LibsvmFormatError):
            load_libsvm("model", zero_based=True)
    assert statuses == {0, 1}


def test_damaged_range_files(tmp_path):
    assert run(scale, "-y 0 1 -s ranges data") == 0
    tracemalloc.start()
    statuses = set()
    for content in mutants((tmp_path / "ranges").read_bytes()):
        (tmp_path / "ranges").write_bytes(content)
        statuses.add(run(scale, "-r ranges data"))
    assert statuses == {0, 1}


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("name", MAKERS)
def test_damaged_model_files(tmp_path, name):
    model, rows = fitted(name)
    save(model, path := tmp_path / "model.wm")
    whole, expected, choose = path.read_bytes(), answers(model, rows), random.Random(name)
    with zipfile.ZipFile(path) as source:
        members = {name: source.read(name) for name in source.namelist()}
    tracemalloc.start()
    for _ in range(ROUNDS // 20):
        flipped = bytearray(whole)
        flipped[choose.randrange(len(whole))] ^= 1 << choose.randrange(8)
        path.write_bytes(flipped)
        with suppress(ModelFileError):  # a bit that the checksums miss must not matter
            np.testing.assert_equal(answers(load(path), rows), expected)

        # A change with the checksums put right has to be caught by the checks of meaning, or be harmless.
        document, changed = json.loads(members["model.json"]), dict(members)
        (node, key), (other, other_key) = choose.sample(list(places(document)), 2)
        if choose.random() < 0.6:
            node[key], other[other_key] = json.loads(json.dumps([other[other_key], node[key]]))
            node[key] = choose.choice([node[key], choose.choice(VALUES)])
        else:
            member = choose.choice(list(members)[1:])
            changed[member] = flipped = bytearray(members[member])
            flipped[choose.randrange(len(flipped))] = choose.randrange(256)
        with zipfile.ZipFile(path, "w") as target:
            for member, content in (changed | {"model.json": json.dumps(document)}).items():
                target.writestr(member, bytes(content) if member != "model.json" else content)
        with suppress(ValueError):
            answers(load(path), rows)
