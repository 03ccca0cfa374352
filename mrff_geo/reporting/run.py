"""`mrff_geo.report`"""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ..messages import counted
from ..output.files import check_free, staged
from ..output.style import class_colour
from ..paths import PathLike, file_name
from . import pictures
from .result import Result, read_result

_GALLERY = 12
_BINS = 20


def report(
    result: PathLike,
    output: PathLike,
    *,
    layer: str | None = None,
    imagery: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write one offline HTML page about a GeoPackage from `detect` or `survey`.

    `imagery` is the folder that the scenes are in now, if they have moved.
    """
    check_free(Path(output), overwrite, [result], ".html")
    stored = read_result(Path(result), layer)
    scenes = pictures.Imagery(stored, None if imagery is None else Path(imagery))
    table = stored.table
    table["class"] = table["class"].fillna("(none)")
    names = list(dict.fromkeys([*stored.run["settings"]["thresholds"], *table["class"].unique()]))
    numbers = table["class"].map({name: i for i, name in enumerate(names)}).to_numpy(int)
    colours = np.array(
        [list(bytes.fromhex(class_colour(i)[1:])) for i in range(len(names))], np.uint8
    )[numbers]
    overview = pictures.overview(stored, scenes, colours)

    scored = np.flatnonzero(table["confidence"].notna() & np.isfinite(stored.boxes).all(1))
    ranked = scored[np.argsort(-table["confidence"].to_numpy(float)[scored], kind="stable")]
    ends = {
        "Most confident": ranked[:_GALLERY],
        "Least confident": ranked[_GALLERY:][::-1][:_GALLERY],
    }
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    page = environment.get_template("page.html").render(
        counted=counted,
        title=stored.path.name,
        layer=stored.layer,
        run=stored.run,
        objects=len(table),
        searched_km2=0 if stored.coverage is None else stored.coverage["area_km2"].sum(),
        scenes_missing=len(stored.run["scenes"]) - len(scenes.paths),
        failed=[file_name(path) for path in stored.run["failed"]],
        overview=None if overview is None else pictures.data_url(overview),
        classes=[
            _class_row(name, class_colour(i), table[numbers == i]) for i, name in enumerate(names)
        ],
        galleries={
            title: _gallery(stored, rows, colours, scenes)
            for title, rows in ends.items()
            if len(rows)
        },
    )
    with staged(Path(output), overwrite) as path:
        path.write_text(page, "utf-8")
    return {"output": str(output), "layer": stored.layer, "objects": len(table)}


def _class_row(name: str, colour: str, table: Any) -> dict[str, Any]:
    lengths = table["length_m"].dropna().to_numpy(float)
    row = {
        "name": name,
        "colour": colour,
        "count": len(table),
        "confirmed": int((table["status"] == "confirmed").sum()),
        "rejected": int((table["status"] == "rejected").sum()),
    }
    if not len(lengths):
        return row
    bars = np.histogram(lengths, _BINS)[0]
    return row | {
        "lengths": np.percentile(lengths, [0, 50, 100]),
        "area": table["area_m2"].sum(),
        "bars": bars / bars.max(),
    }


def _gallery(
    stored: Result, rows: np.ndarray, colours: np.ndarray, scenes: pictures.Imagery
) -> list[dict[str, Any]]:
    chosen = stored.table.iloc[rows]
    images = pictures.chips(
        stored.shapes(rows), chosen["scene"].tolist(), colours[rows], stored.crs, scenes
    )
    entries = zip(chosen.index, chosen.to_dict("records"), images, strict=True)
    return [
        fields | {"id": fid, "image": pictures.data_url(image)} for fid, fields, image in entries
    ]
