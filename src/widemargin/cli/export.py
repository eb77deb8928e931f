"""`widemargin export`: a saved model in another program's format."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import widemargin
from widemargin.cli import options
from widemargin.cli.console import plain_errors, say
from widemargin.cli.options import flag


class Format(StrEnum):
    ONNX = "onnx"
    LIBSVM = "libsvm"


def export(
    model: options.Model,
    output: Annotated[Path, flag("--output", "-o", help="The file to write.")],
    kind: Annotated[
        Format | None, flag("--format", help="By default onnx for a name in .onnx, and otherwise libsvm.")
    ] = None,
) -> None:
    """Write a model as ONNX, with its preprocessing, or as LIBSVM's model text.

    Example: widemargin export model.wm -o model.onnx
    """
    with plain_errors():
        options.check_paths([model], [output])
        as_onnx = kind is Format.ONNX if kind else output.suffix.lower() == ".onnx"
        save = widemargin.save_onnx if as_onnx else widemargin.save_libsvm
        save(widemargin.load(model), output)
    say(f"Wrote {output} as {'ONNX' if as_onnx else 'LIBSVM model text'}.")
