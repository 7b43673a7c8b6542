"""Open a file of any supported format."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .cells import Cells
from .delimited import split_text
from .frames import read_r, read_stata
from .opendocument import read_ods
from .options import Options, refusal
from .parquet import read_parquet
from .workbooks import read_xls, read_xlsx

_WITH_SHEETS = {".xlsx": read_xlsx, ".xlsm": read_xlsx, ".xls": read_xls, ".ods": read_ods}
_WITH_SHEETS |= dict.fromkeys((".rds", ".rda", ".rdata"), read_r)
_READERS = _WITH_SHEETS | {".parquet": read_parquet, ".pq": read_parquet, ".dta": read_stata}
_NAMES_A_SHEET = re.compile(rf"(.+(?:{'|'.join(map(re.escape, _WITH_SHEETS))}))#(.+)", re.IGNORECASE)
_OTHERS = (".xlsb", ".numbers", ".zip", ".bz2", ".xz", ".json", ".sav", ".sas7bdat", ".h5ad", ".feather")
_OTHER_TEXT_FORMATS = {
    "NEXUS": re.compile(r"\A\s*#NEXUS\b", re.IGNORECASE),
    "ARFF": re.compile(
        r"^@relation[ \t].*\n(?:[ \t\r]*(?:%.*)?\n)*+[ \t]*@attribute", re.IGNORECASE | re.MULTILINE
    ),
}
_PREAMBLE_CHARACTERS = 100_000
_SAVE_AS = "Save the table as .csv, .csv.gz, .xlsx or .parquet."


def file_and_sheet(name: str | Path) -> tuple[Path, str | None]:
    """Split a name such as survey.xlsx#Sites."""
    path, found = Path(name).expanduser(), _NAMES_A_SHEET.fullmatch(str(name))
    return (Path(found[1]).expanduser(), found[2]) if found and not path.is_file() else (path, None)


def read_cells(path: Path, options: Options) -> Cells:
    suffix = path.suffix.lower()
    if suffix in _OTHERS:
        raise ValueError(f"{suffix} files cannot be read. {_SAVE_AS}")
    if options.sheet is not None and suffix not in _WITH_SHEETS:
        raise refusal("{sheet} applies only to Excel and OpenDocument workbooks, and to R files.")
    with opening(path, options):
        if read := read_parquet if path.is_dir() else _READERS.get(suffix):
            return read(path, options)
        text = read_text(path, options)
    for name, preamble in _OTHER_TEXT_FORMATS.items():
        # With its preamble skipped, such a file is delimited text.
        if not options.skip_lines and preamble.search(text[:_PREAMBLE_CHARACTERS]):
            raise ValueError(f"The file is in the {name} format, which cannot be read. {_SAVE_AS}")
    return split_text(text, options)


@contextmanager
def opening(path: Path, options: Options) -> Iterator[None]:
    """Check the file's size, and explain a failure to read it."""
    try:
        options.check_bytes(path.stat().st_size)
        yield
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or error
        raise ValueError(
            f"The file cannot be read ({reason}). Check its name, and that it is whole."
        ) from error


def read_text(path: Path, options: Options) -> str:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(options.max_bytes + 1)
    options.check_bytes(len(content))
    problem = "The file is not {} text ({}). Set {encoding} to its own, such as 'cp1252' or 'utf-16'."
    try:
        text = content.decode(options.encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise refusal(problem, options.encoding, error) from None
    if "\0" in text:
        raise refusal(problem, options.encoding, "it holds NUL bytes")
    return text
