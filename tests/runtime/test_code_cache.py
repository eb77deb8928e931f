"""The cache of compiled code. Small functions stand for all, which share a decorator."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from formats.model_catalogue import fitted
from numba.core.event import install_recorder
from svm_truth import problem_for

import widemargin
from widemargin.runtime import code_cache
from widemargin.runtime.compiling import compiled
from widemargin.training import compiling_ahead

CALLEE = "from widemargin.runtime.compiling import compiled\n\n@compiled\ndef step(x):\n    return x + {}\n"
CALLER = """
from widemargin.callee import compiled, step

@compiled
def twice(x):
    return step(step(x))
"""


def run(program, **variables):
    result = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_code_is_reused_until_any_file_changes_and_a_lost_callee_is_compiled_again(tmp_path):
    package = tmp_path / "widemargin"
    shutil.copytree(Path(widemargin.__file__).parent / "runtime", package / "runtime")
    for name, text in {"__init__": "", "callee": CALLEE.format(1), "caller": CALLER}.items():
        (package / f"{name}.py").write_text(text)

    def answer_and_hits():
        program = "from widemargin.caller import twice; print(twice(0), len(twice.stats.cache_hits))"
        return run(program, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR=str(tmp_path / "cache"))

    assert answer_and_hits() == ["2", "0"]
    next(tmp_path.rglob("callee.step.*")).unlink()
    assert answer_and_hits() == ["2", "1"]
    (package / "callee.py").write_text(CALLEE.format(10))
    assert answer_and_hits() == ["20", "0"]
    assert len(list(tmp_path.rglob("*.nbc"))) == 2


def double(x):
    return 2 * x


def is_read_from_the_cache():
    function = compiled(double)
    assert function(21) == 42
    return bool(function.stats.cache_hits)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(code_cache, "folders", lambda: [tmp_path / "version"])
    monkeypatch.setattr(code_cache.CodeCache, "unsaved", False)
    return tmp_path


@pytest.mark.parametrize(
    "damage", [lambda content: b"", lambda content: content[:99] + b"wrong" + content[104:]]
)
def test_a_damaged_file_is_replaced(cache, damage):
    assert not is_read_from_the_cache()
    (path,) = cache.rglob("*.nbc")
    path.write_bytes(damage(path.read_bytes()))
    assert [is_read_from_the_cache(), is_read_from_the_cache()] == [False, True]


@pytest.mark.parametrize("code", [errno.EROFS, errno.ENOSPC])
@pytest.mark.parametrize("is_warm", [False, True])
def test_a_cache_that_cannot_be_written_is_still_read(cache, monkeypatch, code, is_warm):
    def refuse(*arguments, **options):
        raise OSError(code, os.strerror(code))

    if is_warm:
        is_read_from_the_cache()
    monkeypatch.setattr(Path, "touch", refuse)
    assert is_read_from_the_cache() == is_warm != code_cache.CodeCache.unsaved


def test_a_saved_model_predicts_without_compiling(tmp_path):
    model, rows = fitted("svc_text_labels")
    widemargin.save(model, tmp_path / "model.wm")
    loaded = f"widemargin.load({str(tmp_path / 'model.wm')!r})"
    program = f"import widemargin; print(*{loaded}.predict({rows.to_numpy().tolist()}))"
    assert run(program, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == " ".join(model.predict(rows)).split()
    assert not (tmp_path / "cache").exists()


def test_the_compile_command_leaves_no_function_out():
    program = """
import importlib, pkgutil, widemargin
from widemargin.cli.compile import compile
from widemargin.runtime.code_cache import CodeCache

compile()
print("Uncompiled:")
for module in pkgutil.walk_packages(widemargin.__path__, "widemargin."):
    if module.name.split(".")[1] not in ("__main__", "plot", "skl2onnx"):
        for name, value in vars(importlib.import_module(module.name)).items():
            if isinstance(getattr(value, "_cache", None), CodeCache) and not value.signatures:
                print(name)
"""
    words = run(program)
    assert words[words.index("Uncompiled:") + 1 :] == [], "add a job that calls these to cli/warm_up.py"


def test_the_second_process_compiles_only_what_a_fit_needs():
    for count in 60, 900:
        widemargin.SVC().fit(*problem_for(widemargin.SVC, count))
    with install_recorder("numba:compiler_lock") as compiling:  # which loading takes too
        for count in 60, 900:
            compiling_ahead._take_the_last_steps(count)
    assert not compiling.buffer


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_second_process_needs_a_thread_and_ends_with_the_fit(n_jobs, monkeypatch):
    started, start = [], subprocess.Popen
    monkeypatch.setattr(sys, "path", [*sys.path, Path("appended by a user")])
    monkeypatch.setattr(compiling_ahead, "is_yet_to_be_kept", lambda function: True)
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1])
    widemargin.SVC(n_jobs=n_jobs).fit([[0], [1]], [0, 1])
    assert [process.poll() is not None for process in started] == [True] * (n_jobs - 1)


def test_a_function_is_yet_to_be_kept_only_once(cache):
    assert code_cache.is_yet_to_be_kept(compiled(double))
    is_read_from_the_cache()
    assert not code_cache.is_yet_to_be_kept(compiled(double))
