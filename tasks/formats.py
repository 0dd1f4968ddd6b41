"""A file's rows as text, whichever format it has: CSV, packed or not, a workbook or Parquet."""

import csv
import io
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from itertools import chain, islice
from pathlib import Path

from ..proto.errors import BractError, listed
from ..proto.text import PACKED, read_text
from .training import TableOptions

Lines = Iterator[tuple[int, Sequence[str]]]
"""Each row, with the number by which its owner would look for it."""

MAX_BYTES = 256 * 2**20
MAX_CELLS = 50_000_000
"""In a workbook or a Parquet file, where a cell can take next to no room."""
_WORKBOOKS, _PARQUET, _UNREAD = (".xlsx", ".xlsm"), (".parquet", ".pq"), (".xls", ".xlsb", ".ods", ".zst", ".7z")
_SEPARATORS = "\t;|,"  # a tie goes to the earlier one: a comma may be a decimal mark


def stem_of_table(path: Path) -> str | None:
    """The file's name without its endings, if they are a table's."""
    inner = Path(path.stem) if path.suffix.lower() in PACKED else path
    if inner.suffix.lower() in (".csv", ".tsv", ".txt", *_WORKBOOKS, *_PARQUET, *_UNREAD):
        return inner.stem
    return inner.name if path.suffix.lower() == ".zip" else None


def read_lines(path: Path, options: TableOptions, remedy: str) -> tuple[str, Lines]:
    """The separator, and the rows. A format that stores numbers gives them as a file with commas would."""
    if (suffix := path.suffix.lower()) in _UNREAD:
        raise BractError(f"Bract does not read {suffix} files, such as {path}.", "Save it as CSV, xlsx or Parquet.")
    if suffix in _WORKBOOKS:
        return ",", _workbook(path, options.sheet)
    if suffix in _PARQUET:
        return ",", _parquet(path)
    text = read_text(path, limit=MAX_BYTES, encoding=options.encoding, remedy=remedy)
    with _parsing(path, "a CSV file", "Look for an unclosed quote."):
        separator = max(_SEPARATORS, key=lambda candidate: _regular_rows(text, candidate))
    return separator, _csv(path, text, separator)


def _csv(path: Path, text: str, separator: str) -> Lines:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    with _parsing(path, "a CSV file", "Look for an unclosed quote."):
        for row in reader:
            yield reader.line_num, row


def _regular_rows(text: str, separator: str) -> float:
    """Roughly, the share of the first rows that `separator` cuts into equally many cells."""
    rows = [row for row in islice(csv.reader(io.StringIO(text[:100_000]), delimiter=separator), 300) if row]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    share = max(widths.values(), default=0) / max(len(rows), 1)
    return min(share, 0.75)


def _workbook(path: Path, name: str | None) -> Lines:
    import openpyxl

    with _parsing(path, "a workbook", "Save it again as xlsx with no password, or as CSV."):
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(part.file_size for part in archive.infolist()) // 20)
        warnings.filterwarnings("ignore", module="openpyxl")  # they are about styles
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs write wrong ones
            filled = [each for each in book.worksheets if any(map(any, islice(each.values, 100)))]
            chosen = [each for each in filled if name is None or each.title.casefold() == name.casefold()]
            if len(chosen) != 1 and filled:
                raise BractError(
                    f"{path} has data in the sheet{'s' * (len(filled) > 1)} {listed(repr(s.title) for s in filled)}.",
                    "Set task.sheet to the one you mean.",
                )
            cells = 0
            for line, row in enumerate(chosen[0].values if chosen else (), 1):
                _check_size(path, cells := cells + len(row) + 1)
                yield line, [*map(_spelt, row)]


def _spelt(value: object) -> str:
    if isinstance(value, datetime):  # a spreadsheet's times are fractions of a day, and a hair off
        value = (value + timedelta(seconds=0.5)).replace(microsecond=0)
    return "" if value is None else str(value).replace("\r", "\n")


def _parquet(path: Path) -> Lines:
    import pyarrow as pa
    from pyarrow import compute, parquet

    with _parsing(path, "a Parquet file", "Write it again, or as CSV."), path.open("rb") as opened:
        file = parquet.ParquetFile(opened)
        _check_size(path, file.metadata.num_rows * file.metadata.num_columns)
        flat = [each for each in file.schema_arrow if not each.type.num_fields]
        # pandas stores the rows' numbers as a column.
        names = [
            each.name for each in flat if not (each.name.startswith("__index_") and pa.types.is_integer(each.type))
        ]
        table = file.read(names, use_threads=False)
        _check_size(path, table.nbytes // 20)
        columns = [compute.replace_substring(each.cast(pa.string()), "\r", "\n").fill_null("") for each in table]
        yield from enumerate(chain([table.column_names], zip(*(each.to_pylist() for each in columns), strict=True)), 1)


def _check_size(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise BractError(f"{path} is over the limit of {MAX_CELLS:,} cells, or 1 GB unpacked.", "Give a smaller file.")


@contextmanager
def _parsing(path: Path, kind: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except BractError:
        raise
    except Exception as error:  # damage makes these libraries raise nearly any kind
        if isinstance(error, OSError) and error.errno:
            raise BractError(f"Cannot read {path}: {error.strerror}.", "Check the path and its permissions.") from None
        raise BractError(f"{path} is not {kind}: {str(error).rstrip('.'):.100}.", remedy) from None
