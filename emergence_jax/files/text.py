"""A user's file as text, however it was saved, and its names and numbers, however spelled."""

import json
import math
import re
import tarfile
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from zipfile import ZipFile

from charset_normalizer import from_bytes
from fsspec.compression import compr
from fsspec.utils import infer_compression

from emergence_jax.errors import UsageError

MAX_BYTES = 2**28
MAX_CELLS = 2**25
is_number = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII).fullmatch
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,' ’_])\d{3}(\1\d{3})*(\.\d*)?")


@dataclass(frozen=True)
class File:
    """A file's bytes, unpacked. It is read once, since it may be a pipe."""

    path: Path
    data: bytes

    @cached_property
    def decoded(self) -> tuple[str, str]:
        """The text, with `\\n` as its line end and its accents composed, and the encoding."""
        known = [json.detect_encoding(self.data).removesuffix("-sig"), "cp1252"]
        fits = from_bytes(
            self.data, steps=1, threshold=math.inf, cp_isolation=known, preemptive_behaviour=False
        )
        # Unicode wherever it fits: the likeliest reading of a short file is often the wrong one.
        match = min(fits, key=lambda fit: fit.encoding == "cp1252", default=None)
        if match is None or "\0" in str(match):
            raise UsageError(f"{self.path} is not plain text. Save it as UTF-8 text, such as CSV.")
        encoding = match.encoding.upper().replace("_", "-").replace("CP", "Windows-")
        return normalized(str(match).replace("\r\n", "\n").replace("\r", "\n")), encoding


def read_file(path: str | Path | File, member: str = "*") -> File:
    """`member` is a pattern for the name of the file to take, if a tar archive holds several."""
    if isinstance(path, File):
        return path
    path = Path(path).expanduser()
    try:
        if path.suffix.lower() == ".zip" and len(ZipFile(path).namelist()) > 1:
            raise ValueError("it holds several files, so unpack it first")
        if {".tar", ".tgz"} & {*path.suffixes[-2:]}:
            data = _from_tar(path, member)
        else:
            with path.open("rb") as file:
                data = compr[infer_compression(path.name)](file, mode="rb").read(MAX_BYTES + 1)
    except Exception as error:  # Each unpacker has errors of its own.
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {path}: {cause}. Check the path and the file.") from None
    check_size(path, size=len(data))
    return File(path, data)


def _from_tar(path: Path, member: str) -> bytes:
    with tarfile.open(path) as archive:
        files = [entry for entry in archive if entry.isfile()]
        found = [entry for entry in files if Path(entry.name).match(member)] or files
        if len(found) != 1:
            raise ValueError(f"it holds {len(found)} files, so unpack it first")
        return archive.extractfile(found[0]).read(MAX_BYTES + 1)  # type: ignore[union-attr]


def check_size(path: Path, *, size: int = 0, cells: int = 0) -> None:
    if size > MAX_BYTES or cells > MAX_CELLS:
        limit = f"{MAX_BYTES >> 20} MB, unpacked" if size > MAX_BYTES else f"{MAX_CELLS:,} cells"
        raise UsageError(f"{path} is over the limit of {limit}. Use fewer rows or columns.")


def normalized(text: str) -> str:
    """Evens out what the eye cannot tell: accents, no-break spaces, the marks of joined files."""
    return unicodedata.normalize("NFC", text.replace("\xa0", " ").replace("\ufeff", ""))


def folded(name: str) -> str:
    """A column's name without its case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def parse_number(text: str, decimal: str = ".") -> float | None:
    """The finite number that the text spells with this decimal mark, or None."""
    if not text.isascii():  # wide digits and narrow spaces, but not 10² as 102
        text = "".join(c if c in "⁰¹²³⁴⁵⁶⁷⁸⁹" else unicodedata.normalize("NFKC", c) for c in text)
        text = text.replace("−", "-")
    if decimal == ",":
        text = text.translate(str.maketrans(".,", ",."))
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    return float(text) if is_number(text) and math.isfinite(float(text)) else None
