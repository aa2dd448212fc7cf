"""Tables of numbers in text files, with errors that name the file and the line."""

import csv
import itertools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import numpy as np

from tfq_ginv.progress import task

_NUMBER_CELL = re.compile(
    r"""(^|[,;\t])[\s"]*[-+]?(\.?\d[\d.e+\-\s]*|nan|inf)[\s"]*($|[,;\t])""", re.I
)
_ONE_COMMA = re.compile(r"[-+]?\d+,\d+")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_lines(path: Path) -> dict[int, str]:
    """The lines that are not blank, by number, without the separators that spreadsheets append."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Unpack it, or save it as UTF-8.") from error
    stripped = (line.strip().rstrip(",; \t") for line in text.splitlines())
    if not (lines := {number: line for number, line in enumerate(stripped, start=1) if line}):
        raise ValueError(f"{path} is empty.")
    return lines


class Table:
    """The finite numbers of a file, `values` [rows, columns], below any titles and header.

    `rows` and `columns` are the sizes that it must have, where they are known.
    """

    def __init__(
        self,
        path: Path,
        rows: int | None = None,
        columns: int = 0,
        *,
        whole: bool = False,
        progress: bool = True,
    ) -> None:
        self.path = path
        lines = [(k, line.replace("\N{MINUS SIGN}", "-")) for k, line in read_lines(path).items()]
        header = [*itertools.takewhile(lambda line: _is_header(line[1]), lines)]
        self._lines = lines[len(header) :]
        if not self._lines or rows not in (None, len(self._lines)):
            skipped = f" below line {header[-1][0]} ({header[-1][1][:60]!r})" if header else ""
            wanted = f", but the other files call for {rows}" if rows else ""
            raise ValueError(f"{path} has {len(self._lines)} rows of numbers{skipped}{wanted}.")
        texts = [text for _, text in self._lines]
        delimiter = next((mark for mark in ";\t," if mark in texts[0]), " ")
        if not whole and all(map(_ONE_COMMA.fullmatch, texts)):
            self._fail(
                0, "is this one number or two? Write a decimal point, or a comma and a space"
            )
        with task(f"Reading {path.name}", len(texts), progress) as advance:
            self.values = self._parsed(texts, delimiter, columns, advance)
        if whole:
            exact = (self.values % 1 == 0) & (np.abs(self.values) < 2**53)
            self.refuse(~exact.all(axis=1), "expected whole numbers")
            self.values = self.values.astype(np.int64)
        counts_up = self.values[0, 0] in (0, 1) and (np.diff(self.values[:, 0]) == 1).all()
        if header and rows and not columns and min(self.values.shape) > 1 and counts_up:
            self._fail(0, "the first column numbers the rows. Remove it, or the header to keep it")

    def refuse(self, faulty_rows: np.ndarray, reason: str) -> None:
        if faulty_rows.any():
            self._fail(int(faulty_rows.argmax()), reason)

    def _fail(self, row: int, reason: str) -> NoReturn:
        number, text = self._lines[row]
        raise ValueError(f"{self.path}, line {number} ({text[:60]!r}): {reason}.") from None

    def _parsed(
        self, texts: list[str], delimiter: str, columns: int, advance: Callable[[int], object]
    ) -> np.ndarray:
        # A comma within a cell is a decimal one, if no cell has a point and some cell proves it.
        decimal_commas = (
            delimiter != ","
            and not any("." in text for text in texts)
            and any(not _THOUSANDS.fullmatch(n) for text in texts for n in _ONE_COMMA.findall(text))
        )
        parsed = []
        for row, text in enumerate(texts):
            line = text.replace(",", ".") if decimal_commas else text
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                numbers = [float(cell) for cell in cells]
            except (ValueError, csv.Error):
                self._fail(row, "expected only numbers, written as 1234.5")
            columns = columns or len(numbers)
            if len(numbers) != columns or not all(map(math.isfinite, numbers)):
                self._fail(row, f"expected {columns} finite number(s)")
            parsed.append(numbers)
            advance(1)
        return np.array(parsed)


def _is_header(line: str) -> bool:
    if line.startswith("# ") or line == '""':  # The second is a blank row of one column.
        return True
    return any(map(str.isalpha, line)) and not _NUMBER_CELL.search(line)
