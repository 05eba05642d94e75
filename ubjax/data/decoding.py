"""Decompression and decoding of text files."""

import bz2
import gzip
import lzma
import math
import os
import pathlib
import zlib
from typing import Any

Path = str | os.PathLike[str]
DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Given every encoding, the detector misreads short Western European files as Chinese or Czech.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def read_bytes(path: Path, max_length: int = -1) -> bytes:
    """Returns the file's content, or its start, decompressed according to its extension."""
    file = pathlib.Path(path).expanduser()
    with file.open("rb") as stream:
        if (decompressor := DECOMPRESSORS.get(file.suffix.lower())) is None:
            return stream.read(max_length)
        try:
            return decompressor(stream).read(max_length)
        except (EOFError, OSError, ValueError, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"{file.name} is not a valid {file.suffix} file: {error}") from error


def read_text(path: Path, encoding: str | None = None) -> str:
    """As `read_utf8`, decoded."""
    return read_utf8(path, encoding).decode()


def read_utf8(path: Path, encoding: str | None = None) -> bytes:
    """Returns the file's text in UTF-8, without a byte-order mark and with LF line endings.

    Args:
        path: the file, which may be compressed.
        encoding: a Python codec name. None detects UTF-8, UTF-16, UTF-32 or Windows-1252.
    """
    content = read_bytes(path)
    if encoding or not content.isascii():
        content = _decode_content(content, encoding, pathlib.Path(path).name).encode()
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _decode_content(content: bytes, encoding: str | None, file_name: str) -> str:
    from charset_normalizer import from_bytes

    # A one-byte sample disables the statistical ranking, which can prefer Windows-1252 to valid
    # UTF-8. The result is the first candidate that decodes the whole content.
    options: dict[str, Any] = {"steps": 1, "chunk_size": 1, "threshold": math.inf}
    match = None if encoding else from_bytes(content, cp_isolation=_ENCODINGS, **options).best()
    encoding = encoding or "utf-8"
    try:
        return (str(match) if match else content.decode(encoding)).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{file_name} is not in the encoding {encoding} ({error}): "
            "save it as UTF-8, or set encoding, such as cp1250 or shift_jis"
        ) from error
