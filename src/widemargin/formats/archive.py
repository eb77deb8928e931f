"""The container of a model file: an uncompressed ZIP with one JSON document and the arrays that it names."""

import io
import json
import math
import os
import sys
import zipfile
from typing import Any

import numpy as np
from numpy.lib import format as npy

from widemargin import __version__
from widemargin.runtime.atomic import PathLike, atomic_path

FORMAT = "widemargin model"
VERSION = 2
DOCUMENT = "model.json"
LARGEST_FILE = 16 << 30
LARGEST_DOCUMENT = 256 << 20
_LIMITS = f"a model file holds at most {LARGEST_FILE >> 30} GB, of which {LARGEST_DOCUMENT >> 20} MB of text"
_PLAIN_KINDS = "biufSUMm"  # arrays whose bytes are their values


class ModelFileError(ValueError):
    """A file isn't a model that this release can load."""


def write_archive(document: dict[str, Any], path: PathLike) -> None:
    """Write JSON values, among which arrays may appear. The same document always gives the same bytes."""
    arrays: dict[str, np.ndarray] = {}

    def reference(array: object) -> dict[str, str]:
        if not isinstance(array, np.ndarray) or array.dtype.kind not in _PLAIN_KINDS:
            raise TypeError(f"a model file can't hold a {type(array).__name__}")
        arrays[name := f"{len(arrays)}.npy"] = array
        return {"$array": name}

    stamp = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    text = json.dumps(stamp | document, default=reference, allow_nan=False, indent=1)
    # The allowance for each member covers its two ZIP headers and its NumPy header.
    size = len(text) + sum(array.nbytes + 1024 for array in arrays.values())
    if len(text) > LARGEST_DOCUMENT or size > LARGEST_FILE:
        raise ValueError(f"this model is too large to save: {_LIMITS}")
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DOCUMENT), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(array, order="C"), version=(1, 0), allow_pickle=False)


def read_archive(path: PathLike) -> dict[str, Any]:
    """Read a document and its arrays. No code runs, and no array is larger than it is in the file."""
    with open(path, "rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        if size > LARGEST_FILE:
            raise ModelFileError(f"{path} is too large: {_LIMITS}")
        start = stream.read(8)
        if not start.startswith(b"PK"):
            hint = " It is LIBSVM text: use load_libsvm or wm-svm-predict." if start == b"svm_type" else ""
            raise ModelFileError(f"{path} is not a widemargin model file.{hint}")
        try:
            with zipfile.ZipFile(stream) as archive:
                return _read_members(archive, size, path)
        except (ModelFileError, MemoryError):
            raise
        except Exception as error:  # zipfile, json and NumPy each have several ways to report bad bytes
            raise ModelFileError(f"{path} is damaged: {error}") from None


def _read_members(archive: zipfile.ZipFile, size: int, path: PathLike) -> dict[str, Any]:
    members = {member.filename: member for member in archive.infolist()}
    if DOCUMENT not in members:
        raise ModelFileError(f"{path} is not a widemargin model file: it has no {DOCUMENT}.")
    if members[DOCUMENT].file_size > LARGEST_DOCUMENT:
        raise ModelFileError(f"{path} is too large: {_LIMITS}")
    unread = size

    def take(name: str) -> bytes:
        """Each member is read once, and all together can't be larger than the file."""
        nonlocal unread
        member = members.pop(name)
        unread -= max(member.file_size, member.compress_size)
        if unread < 0 or member.compress_type != zipfile.ZIP_STORED:
            raise ValueError("its members are compressed, or claim more bytes than the file has")
        return archive.read(member)

    text = take(DOCUMENT)
    stamp = json.loads(text)
    if not isinstance(stamp, dict) or stamp.get("format") != FORMAT:
        raise ModelFileError(f"{path} is not a widemargin model file.")
    if stamp["version"] > VERSION:
        raise ModelFileError(
            f"{path} has format version {stamp['version']}, from a newer widemargin. "
            f"This release reads up to version {VERSION}: upgrade widemargin."
        )
    return json.loads(
        text, object_hook=lambda value: _read_array(take(value["$array"])) if "$array" in value else value
    )


def _read_array(content: bytes) -> np.ndarray:
    stream = io.BytesIO(content)
    npy.read_magic(stream)
    shape, fortran_order, dtype = npy.read_array_header_1_0(stream)
    if fortran_order or dtype.kind not in _PLAIN_KINDS or len(shape) > 2:
        raise ValueError("an array is not of a plain type")
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError("an array's shape disagrees with its size")
    array = np.frombuffer(content, dtype, offset=stream.tell()).astype(dtype.newbyteorder("="))
    if dtype.kind == "U" and array.view(np.uint32).max(initial=0) > sys.maxunicode:
        raise ValueError("an array holds text that isn't Unicode")
    return array.reshape(shape)
