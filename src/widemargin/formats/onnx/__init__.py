"""Export to ONNX, in float64 and with standard operators: the SVM operators of ONNX-ML have only float32."""

from typing import Any

from widemargin.runtime.atomic import PathLike, atomic_path


def save_onnx(model: Any, path: PathLike) -> None:
    """Write a fitted estimator, a pipeline around one, or a table model, as an ONNX graph.

    Its input is `X`, or for a table each column under its name. Its outputs are `prediction` and, where the
    model has them, `scores` and `probabilities`.
    """
    try:
        from widemargin.formats.onnx.export import to_onnx
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "ONNX export needs the `onnx` extra: run `pip install onnx`", name=error.name
        ) from None
    with atomic_path(path) as temporary:
        temporary.write_bytes(to_onnx(model).SerializeToString())
