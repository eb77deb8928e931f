"""scikit-learn's text vectorizers as ONNX operations. The tokenizer is onnxruntime's, since ONNX has none."""

from typing import Any

from widemargin.formats.onnx.graph import DOUBLE, Graph
from widemargin.formats.onnx.numbers import refusal, tf_idf

# scikit-learn's default, and the same in RE2, whose \w knows only ASCII.
_PATTERNS = {r"(?u)\b\w\w+\b": r"[\pL\pN_]{2,}", r"(?u)\b\w+\b": r"[\pL\pN_]+"}
_REQUIRED = {
    "input": "content",
    "analyzer": "word",
    "strip_accents": None,
    "preprocessor": None,
    "tokenizer": None,
}


def word_features(graph: Graph, vectorizer: Any, texts: str) -> str:
    """Rows × terms, from a column of texts."""
    for name, value in _REQUIRED.items():
        if getattr(vectorizer, name) != value:
            raise refusal(f"a vectorizer with {name}={getattr(vectorizer, name)!r}")
    if vectorizer.token_pattern not in _PATTERNS:
        raise refusal(f"a vectorizer with token_pattern={vectorizer.token_pattern!r}")
    (shortest, longest), stop_words = vectorizer.ngram_range, vectorizer.get_stop_words() or ()
    if stop_words and longest > 1:
        raise refusal("a vectorizer with both stop_words and n-grams")
    texts = graph("Squeeze", texts, [1])
    if vectorizer.lowercase:
        texts = graph(
            "StringNormalizer", texts, case_change_action="LOWER", is_case_sensitive=1, locale="C.UTF-8"
        )
    tokens = graph(
        "Tokenizer",
        texts,
        domain="com.microsoft",
        tokenexp=_PATTERNS[vectorizer.token_pattern],
        mark=0,
        mincharnum=1,
        pad_value="#",
    )
    # The operator wants its terms by their lengths, and where each length starts in the list of their words.
    places = {tuple(term.split(" ")): int(place) for term, place in vectorizer.vocabulary_.items()}
    terms = sorted((term for term in places if term[0] not in stop_words), key=len)
    counts = graph(
        "TfIdfVectorizer",
        tokens,
        mode="TF",
        min_gram_length=shortest,
        max_gram_length=longest,
        max_skip_count=0,
        pool_strings=[word for term in terms for word in term],
        ngram_counts=[sum(len(term) for term in terms if len(term) <= length) for length in range(longest)],
        ngram_indexes=[places[term] for term in terms],
    )
    counts = graph("Cast", counts, to=DOUBLE)
    if vectorizer.binary:
        counts = graph("Min", counts, 1.0)
    return tf_idf(graph, vectorizer, counts) if hasattr(vectorizer, "use_idf") else counts
