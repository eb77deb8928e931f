"""Every Python block in the README and in docs/ runs, and every link between them leads somewhere."""

import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import matplotlib
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON_BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


def name_of(page):
    return page.name


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in text_of(page)], ids=name_of)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    text = text_of(page)
    blocks = list(PYTHON_BLOCK.finditer(text))
    assert len(blocks) == text.count("```python"), "a block isn't closed, or has words after its fence"
    module = ModuleType("example")  # a real module, so that what a page defines can be pickled
    monkeypatch.setitem(sys.modules, module.__name__, module)
    try:
        for block in blocks:
            padding = "\n" * text.count("\n", 0, block.start(2))  # a traceback then shows the page's own line
            exec(compile(padding + textwrap.dedent(block[2]), str(page), "exec"), vars(module))
    finally:
        pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text_of(page), flags=re.DOTALL)
    targets = re.findall(r"\]\((?![a-z]+:)([^)#\s]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
