"""The report, parsed as a browser would."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from widemargin import SVC, SVR, OneClassSVM
from widemargin.plot import report, report_pictures
from widemargin.preprocessing.columns import NumberColumn, Preprocessing, Target
from widemargin.preprocessing.model import TableModel

X, Y = datasets.make_moons(40, noise=0.25, random_state=0)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.texts, self.sources, self.tag = {}, [], None
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tag = tag
        self.texts.setdefault(tag, [])
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        if data.strip():
            self.texts[self.tag].append(data)

    def picture_texts(self):
        prefix = "data:image/svg+xml;base64,"
        assert all(source.startswith(prefix) for source in self.sources)
        pictures = [
            ElementTree.fromstring(base64.b64decode(source[len(prefix) :])) for source in self.sources
        ]
        return [text for picture in pictures for text in picture.itertext()]


@pytest.fixture
def write(tmp_path):
    def written(*arguments, **options):
        report.write_report(tmp_path / "report.html", *arguments, **options)
        return Page(tmp_path / "report.html")

    return written


def test_a_classifiers_page_is_whole_and_the_users_text_stays_text(write):
    odd = ["<script>alert(1)</script>", "_$x^{$ 猫 & \x01"]
    y = np.array(odd)[Y]
    search = GridSearchCV(SVC(), {"C": [1, 10]}, cv=2).fit(X, y)
    held_out = [odd[0]] * 3 + [odd[1]], [odd[0], odd[0], odd[1], odd[1]]
    facts = {odd[0]: odd[0]}
    page = write(
        search,
        X,
        y,
        title=odd[0],
        scores=facts,
        held_out=held_out,
        details={odd[0]: facts},
        feature_names=odd,
    )
    headings = ["Scores", "Confusion matrix", "Certificate", "The boundary", "Margins", "Convergence"]
    assert page.texts["h2"] == [*headings, "The search", odd[0]]
    assert page.texts["td"][:6] == [odd[0], "2", "1", "0", "1", "optimal"]
    assert "script" not in page.texts and page.texts["h1"] == [odd[0]]
    assert {odd[0], odd[1].replace("\x01", " ")} <= set(page.picture_texts())


def test_a_regressor_that_stopped_short_says_so(write):
    with pytest.warns(ConvergenceWarning):
        model = SVR(max_iter=3).fit(X[:, :1], X[:, 1])
    page = write(model, X[:, :1], X[:, 1], held_out=([1, 2], [1.5, 2]))
    assert page.texts["h2"] == ["Residuals", "Certificate", "The curve", "Margins", "Convergence"]
    assert "limit on steps" in page.texts["p"][0]


def test_a_tables_pictures_are_in_its_own_units(write):
    units = Preprocessing((NumberColumn("weight", centre=3000, scale=800),), Target("mpg", (), 25, 8))
    model = TableModel(units, SVR(epsilon=0.1).fit(X[:, :1], X[:, 1]))
    texts = write(model, X[:, :1], X[:, 1]).picture_texts()
    assert {"weight", "3,000", "mpg", "25"} <= set(texts)
    assert texts.count("tube, ε = 0.8") == 2


def test_a_sample_is_named_as_one(write, monkeypatch):
    monkeypatch.setattr(report_pictures, "MOST_REPLAYED_ROWS", 10)
    wide = np.c_[X, X]
    page = write(OneClassSVM().fit(wide), wide)
    assert page.texts["h2"] == ["Certificate", "Margins", "Convergence"]
    assert "10 of the 40 rows" in page.texts["figcaption"][1]


def test_very_many_classes_list_their_commonest_mistakes(write):
    truth = np.arange(100) // 2
    page = write(
        SVC(kernel="precomputed").fit(X @ X.T, Y), X @ X.T, Y, held_out=(truth, np.maximum(truth, 1))
    )
    assert (page.texts["th"][0], page.texts["td"][0]) == ("0 taken for 1", "2")


def test_a_failure_leaves_the_old_page(write, tmp_path):
    (tmp_path / "report.html").write_text("old")
    with pytest.raises(ValueError, match="label"):
        write(SVC().fit(X, Y), X, Y + 5)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
