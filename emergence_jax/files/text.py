"""A user's file as text, however it was saved."""

import json
import re
import unicodedata
from pathlib import Path

from emergence_jax.errors import UsageError

MAX_BYTES = 2**28


def read_bytes(path: str | Path) -> bytes:
    path = Path(path).expanduser()
    try:
        with path.open("rb") as file:  # a pipe has no size, so the read is bounded too
            too_large = path.stat().st_size > MAX_BYTES
            data = b"" if too_large else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if too_large or len(data) > MAX_BYTES:
        raise UsageError(f"{path} is over the limit of {MAX_BYTES >> 20} MB. Use a part of it.")
    return data


def decode(data: bytes, path: str | Path) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a mark, or else Windows-1252.

    The order is fixed, since a statistical guess could read one word differently in two files.
    """
    for encoding in (json.detect_encoding(data), "cp1252"):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return normalized(text.replace("\r\n", "\n").replace("\r", "\n"))
    raise UsageError(
        f"{path} is not plain text. Unpack it if it is an archive, and save it as UTF-8 text "
        "(from a spreadsheet, as CSV)."
    )


def normalized(text: str) -> str:
    """Evens out what the eye cannot tell: accents, no-break spaces, the marks of joined files."""
    return unicodedata.normalize("NFC", text.replace("\xa0", " ").replace("\ufeff", ""))


def folded(name: str) -> str:
    """A column's name without its case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def read_text(path: str | Path) -> str:
    """The file's text, with `\\n` as its line end and accents in their composed form."""
    return decode(read_bytes(path), path)
