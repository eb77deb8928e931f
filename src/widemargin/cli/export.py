"""`widemargin export`: a saved model in another program's format."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import widemargin
from widemargin.cli import options
from widemargin.cli.console import plain_errors, say
from widemargin.cli.options import flag


class Format(StrEnum):
    ONNX = "onnx"
    LIBSVM = "libsvm"
    WM = "wm"


_WRITERS = {
    Format.ONNX: ("save_onnx", "ONNX"),
    Format.LIBSVM: ("save_libsvm", "LIBSVM model text"),
    Format.WM: ("save", "a widemargin model"),
}


def export(
    model: options.Model,
    output: Annotated[Path, flag("--output", "-o", help="The file to write.")],
    kind: Annotated[
        Format | None,
        flag("--format", help="By default onnx or wm for a name that ends so, and otherwise libsvm."),
    ] = None,
    vectors: Annotated[
        int | None,
        flag("--vectors", min=1, help="Compress the model to this many vectors, to predict faster."),
    ] = None,
) -> None:
    """Write a model as ONNX, with its preprocessing, as LIBSVM's model text, or on fewer vectors.

    Example: widemargin export model.wm -o model.onnx
    """
    with plain_errors():
        options.check_paths([model], [output])
        kind = kind or {".onnx": Format.ONNX, ".wm": Format.WM}.get(output.suffix.lower(), Format.LIBSVM)
        writer, description = _WRITERS[kind]
        loaded = widemargin.load(model)
        try:
            getattr(widemargin, writer)(loaded if vectors is None else _compressed(loaded, vectors), output)
        except TypeError as error:  # a kind of model that the format can't hold
            raise ValueError(error) from None
    say(f"Wrote {output} as {description}.")


def _compressed(model: Any, vectors: int) -> Any:
    from widemargin.estimators.wrappers import unwrapped

    smaller = widemargin.compress(model, None, n_vectors=vectors)
    found = unwrapped(smaller, None)[0].compression_
    say(
        f"Kept {found['n_vectors']:,} of {found['n_vectors_before']:,} vectors. Their scores "
        f"changed by {found['rms_error']:.2g} (root mean square), and by at most {found['max_error']:.2g}."
    )
    return smaller
