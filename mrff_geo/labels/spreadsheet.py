"""CSV: one box a row, in pixels."""

import csv
import io
import re
from pathlib import Path

from ..errors import LabelError
from ..names import fold
from .images import Images
from .table import OBJECT, Notes, Source, box_row, read_text

_NEEDED = (
    ("image", "image_path", "image_name", "filename", "file_name", "file", "path", "image_id"),
    ("xmin", "x_min", "x1", "left"),
    ("ymin", "y_min", "y1", "top"),
    ("xmax", "x_max", "x2", "right"),
    ("ymax", "y_max", "y2", "bottom"),
)
CLASS_FIELDS = ("class", "label", "class_name", "classname", "category")
_HEADER_WITHIN = 20


class NotLabels(LabelError):
    """A table that does not hold boxes at all."""


def read_csv(path: Path, images: Images, class_field: str | None, notes: Notes) -> Source:
    text = read_text(path)
    for delimiter in ",;\t|":
        try:
            table = list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise LabelError(f"{path} is not readable CSV ({error}); check its quotes.") from error
        for line, cells in enumerate(table[:_HEADER_WITHIN], 1):
            titles = [fold(cell) for cell in cells]
            if all(set(names) & set(titles) for names in _NEEDED):
                return _read_rows(path, titles, table[line:], line, images, class_field, notes)
    raise NotLabels(
        f"{path} has no header of boxes; name its columns image, xmin, ymin, xmax, ymax and class."
    )


def _read_rows(
    path: Path,
    titles: list[str],
    table: list[list[str]],
    header_line: int,
    images: Images,
    class_field: str | None,
    notes: Notes,
) -> Source:
    def column(names: tuple[str, ...]) -> int | None:
        found = next((name for name in names if name in titles), None)
        if found and titles.count(found) > 1:
            raise LabelError(f"{path} has two columns named {found}; remove one.")
        return titles.index(found) if found else None

    needed = [column(names) or 0 for names in _NEEDED]
    named = column((fold(class_field),) if class_field else (*CLASS_FIELDS, "name"))
    if class_field and named is None:
        raise LabelError(f"{path} has no column {class_field}; choose from {', '.join(titles)}.")
    if named is not None and not any(cells[named].strip() for cells in table if cells[named:]):
        named = None
    source = Source(str(path), "CSV")
    for line, cells in enumerate(table, header_line + 1):
        cells = [cell.strip() for cell in cells] + [""] * len(titles)
        where = f"{path.name} line {line}"
        if not any(cells) or [fold(cell) for cell in cells[: len(titles)]] == titles:
            continue
        if any(cells[len(titles) :]):
            raise LabelError(
                f"{where} has more cells than the header; put quotes round cells that hold commas."
            )
        name, *corners = (cells[i] for i in needed)
        if (image := images.find(name, path)) is None:
            notes.add("Rows whose image is not there, skipped", where)
            continue
        rows = source.rows.setdefault(image, [])
        if any(corners):  # a row with no box marks an image that holds nothing
            corners = [_with_point(cell, where) for cell in corners]
            rows.append(
                box_row("object" if named is None else cells[named], corners, where, OBJECT, notes)
            )
    return source


def _with_point(cell: str, where: str) -> str:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise LabelError(
            f"{where} has {cell}, which could be thousands or decimals; write it with no comma."
        )
    return cell.replace(",", ".")
