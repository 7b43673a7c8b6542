"""Find the table among a file's cells: margins and titles go, and the header is told from the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...errors import Option
from ..labels import listed
from .cells import BLANK, Cells
from .options import Options, message, refusal

_IF_BASKETS = message("If each line lists the items that are present, set {layout}.", layout="baskets")


@dataclass
class Grid:
    """R rows by C columns. The first row, and the first and last columns, hold something."""

    cells: Cells
    ids: np.ndarray  # (R, C)
    lines: np.ndarray  # (R,)
    is_short: np.ndarray  # (R,) True where a line of text ends before the last column
    skipped_titles: bool
    names: list[str]  # (C,) blank until the header is split off

    @property
    def first_row(self) -> list[str]:
        return self.cells.texts[self.ids[0]].tolist()

    def rows(self, keep: np.ndarray | slice) -> "Grid":
        return replace(self, ids=self.ids[keep], lines=self.lines[keep], is_short=self.is_short[keep])

    def without_blank_rows(self) -> "Grid":
        return self.rows(np.flatnonzero(self.ids.any(axis=1)))

    def columns(self, keep: Sequence[int]) -> "Grid":
        return replace(self, ids=self.ids[:, keep], names=[self.names[column] for column in keep])

    def with_column(self, name: str, ids: np.ndarray) -> "Grid":
        return replace(self, ids=np.column_stack([self.ids, ids]), names=[*self.names, name])

    def texts(self, column: int) -> np.ndarray:
        return self.cells.texts[self.ids[:, column]]

    def below_header(self, allow_unnamed: bool = False) -> "Grid":
        """Return the rows below the first, which names them, without the columns that are wholly blank."""
        used = np.flatnonzero(self.ids.any(axis=0))
        header, body = self.ids[0, used], self.columns(used.tolist()).rows(slice(1, None))
        if not len(body.ids) or not (body.ids.any() or self.cells.header):
            raise refusal(
                "The table is empty: nothing follows the header on line {}. If it is data, set {header}.",
                self.lines[0],
                header=False,
            )
        if self.is_short[0] and header[-1] == BLANK and header[:-1].all():
            # R writes no name above its row labels.
            filled = body.ids.any(axis=1)
            if not body.is_short[filled].any() and body.ids[filled, 0].all():
                header = np.roll(header, 1)
        unnamed = np.flatnonzero(header[1:] == BLANK) + 1
        if len(unnamed) and not allow_unnamed:
            row = int(np.argmax(body.ids[:, unnamed[0]] != BLANK))
            text, column = body.texts(unnamed[0])[row], used[unnamed[0]] + 1
            raise refusal(
                "{}, which has no name in the header on line {}. Name it, quote cells that contain the "
                "separator, or correct {header}, {separator} or {skip_lines}. {}",
                f"Line {body.lines[row]} holds {text!r} in column {column}",
                self.lines[0],
                _IF_BASKETS,
            )
        return replace(body, names=self.cells.texts[header].tolist())

    def unclear_header(self) -> ValueError:
        line = f"Line {self.lines[0]} ({listed(self.first_row)})"
        return refusal(
            "{} may be the header or data. Set {} or {header}.", line, Option("header", True), header=False
        )

    def refuse_short_lines(self, options: Options) -> None:
        """A cell lost from the middle of a line shifts the rest, and looks like a blank left off its end."""
        short = self.is_short & self.ids.any(axis=1)
        if short.any() and (options.blanks is None or self.cells.separator == " "):
            row = int(np.argmax(short))
            remedy = message(
                "Quote labels that contain spaces and write NA in missing cells"
                if self.cells.separator == " "
                else "If it only leaves off blanks at its end, set {blanks} to 'absent' or 'missing'"
            )
            raise refusal(
                "{} cells. {}; if it is not data, leave it out with {skip_lines}. {}",
                f"Line {self.lines[row]} ({self.texts(0)[row]!r}) has fewer than {len(self.names)}",
                remedy,
                _IF_BASKETS,
            )


def find_grid(cells: Cells, options: Options) -> Grid:
    ids = cells.rectangle(options)
    filled = ids != BLANK
    used_rows = np.flatnonzero(filled.any(axis=1))
    may_have_titles = options.header is not False and not cells.header
    titles = used_rows[: _count_titles(cells, ids, used_rows) if may_have_titles else 0]
    if len(titles):
        first_title = cells.texts[ids[titles[0], np.argmax(filled[titles[0]])]]
        cells.notes.append(f"skipped {len(titles)} line(s) above the table, starting {first_title[:60]!r}")
    # A worksheet runs on below its table. Elsewhere a blank last row was written, and may be data.
    is_worksheet = cells.separator is None and not cells.header
    rows = slice(used_rows[len(titles)], used_rows[-1] + 1 if is_worksheet else None)
    if cells.merged:
        # Only now, since a title that is merged across the table would pass for its header.
        cells.fill_merged(ids[rows], cells.lines[rows])
    columns = np.flatnonzero(filled[rows].any(axis=0))
    is_short = (cells.lengths[rows] <= columns[-1]) & (cells.separator is not None)
    ids = ids[rows, columns[0] : columns[-1] + 1]
    return Grid(cells, ids, cells.lines[rows], is_short, len(titles) > 0, [""] * ids.shape[1])


def _count_titles(cells: Cells, ids: np.ndarray, used_rows: np.ndarray) -> int:
    """Count the leading lines that are comments, or too empty to be the header."""
    n_filled = np.count_nonzero(ids, axis=1)[used_rows]
    is_comment = np.array([text.startswith("#") for text in cells.texts])[ids[used_rows, 0]]
    # The usual extent of a line, so that one overlong line does not make titles of all before it.
    extents = ids.shape[1] - np.argmax(ids[used_rows, ::-1] != BLANK, axis=1)
    margin = int(np.argmax(ids[used_rows[len(used_rows) // 2 :]].any(axis=0)))
    width = int(np.median(extents[len(used_rows) // 2 :])) - margin
    for position, row in enumerate(used_rows[:-1]):
        n_cells = n_filled[position]
        is_lone_cell = (
            n_cells == 1 and max(width, n_filled[position + 1]) > 1 and ids[row, : margin + 1].any()
        )
        is_remark = is_comment[position] and n_cells != n_filled[position:].max()
        is_sparse = 2 * n_cells <= width and n_cells < width - 1
        if not (is_lone_cell or is_remark or is_sparse):
            return position
    return 0


def find_column(name: str, names: list[str], option: str) -> int:
    if names.count(name) != 1:
        problem = (
            "repeated"
            if name in names
            else "no file, and not"
            if option.endswith("metadata") and "." in name
            else "not"
        )
        among = listed(filter(None, names), 12)
        raise refusal("{} names {!r}, which is {} among {}.", Option(option), name, problem, among)
    return names.index(name)
