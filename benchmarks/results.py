"""Running sections, and the Markdown that holds what they measured."""

import argparse
import platform
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from benchmarks.plan import cores
from benchmarks.timing import table
from emergence_jax.files.atomic import write_text

Line = tuple[str, str]  # A measure and its value.


@dataclass
class Section:
    text: str = ""
    headlines: list[Line] = field(default_factory=list)
    complete: bool = True


def parser(description: str | None, names: Sequence[str]) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    listed = ", ".join(names)
    flags.add_argument(
        "--only", nargs="+", choices=names, default=names, metavar="NAME", help=f"of {listed}"
    )
    flags.add_argument("--quick", action="store_true", help="only check that everything runs")
    flags.add_argument("--out", type=_writable, metavar="FILE", help="also write the tables here")
    return flags


def publish(
    title: str, sections: Mapping[str, Callable[[], Section]], flags: argparse.Namespace
) -> int:
    """Prints and saves each section as it ends, even after one fails. Gives the exit code."""
    head = f"# {title}\n\n{_machine()} Each cell is a median over rounds, then their range."
    if flags.quick:
        head += " **This was a quick run: its figures mean little.**"
    print(head, end="\n\n", flush=True)
    texts, headlines, complete, summary = [], [], True, []
    for name in (name for name in sections if name in flags.only):
        print(f"{name}…", file=sys.stderr, flush=True)
        start = time.monotonic()
        try:
            section = sections[name]()
        except Exception as error:
            traceback.print_exc(-3)
            section = Section(f"Failed: {error}", [(name, "failed")], complete=False)
        print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)
        texts.append(f"## {name}\n\n{section.text}")
        print(texts[-1], end="\n\n", flush=True)
        headlines += section.headlines
        complete &= section.complete
        summary = ["## Summary", table(["Measure", "Value"], headlines)] if headlines else []
        if flags.out:
            write_text(flags.out, "\n\n".join([head, *summary, *texts]) + "\n")
    print(*summary, sep="\n\n")
    return 0 if complete else 1


def _machine() -> str:
    processor, versions = platform.machine(), [f"Python {platform.python_version()}"]
    with suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name")[1].split("\n")[0]
    for package in ("jax", "torch", "transformers"):
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    processor = processor.strip(": \t")
    return f"{len(cores())} cores of {processor}; {', '.join(versions)}."


def _writable(text: str) -> Path:
    """Refuses now what would fail after minutes of measuring."""
    path = Path(text)
    if path.is_dir():
        raise argparse.ArgumentTypeError(f"{text} is a folder. Name a file in it.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=path.parent):
            return path
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot write {text}: {error.strerror}.") from None
