"""Labels as people have them all become one table."""

import json

import geopandas
import numpy as np
import pytest
import shapely
from helpers import BOXES, PLACE, UTM, assert_same, on_map, painted, save
from pycocotools import mask as coco_masks

from mrff_geo.errors import LabelError
from mrff_geo.labels.dataset import Labelling, read_dataset

NAMES = ["tank", "ship", "tank", "storage_tank", "ship"]
ROWS = list(zip(NAMES, shapely.bounds(BOXES).tolist(), strict=True))
CLASSES = sorted(set(NAMES))


def voc(rows):
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    objects = "".join(f"<object><name>{name}</name>{box.format(*b)}</object>" for name, b in rows)
    wrong = "<filename>wrong.jpg</filename><size><width>7</width></size>"
    return f"<annotation>{wrong}{objects}</annotation>"


def coco(rows, first=1, **extra):
    notes = [
        {
            "image_id": 0,
            "category_id": CLASSES.index(name) + first,
            "bbox": [x0, y0, x1 - x0, y1 - y0],
            **extra,
        }
        for name, (x0, y0, x1, y1) in rows
    ]
    kinds = [{"id": i + first, "name": name.upper() + ". "} for i, name in enumerate(CLASSES)]
    return json.dumps(
        {
            "images": [{"id": 0, "file_name": "old\\a.v1.png"}],
            "categories": kinds,
            "annotations": notes,
        }
    )


def yolo(rows, first=0):
    return "\n".join(
        f"{CLASSES.index(name) + first} {(x0 + x1) / 2800} {(y0 + y1) / 2000} {(x1 - x0) / 1400} "
        f"{(y1 - y0) / 1000}"
        for name, (x0, y0, x1, y1) in rows
    )


def table(separator, header="image,xmin,ymin,xmax,ymax,class", number=str):
    return "\r\n".join(
        [
            header.replace(",", separator),
            *(separator.join(["a.v1.tif", *map(number, b), name]) for name, b in ROWS),
        ]
    )


FORMS = {
    "VOC beside the image": {"a.v1.xml": voc(ROWS)},
    "VOC in its folder": {"Annotations/a.v1.xml": voc(ROWS)},
    "COCO from 1": {"annotations.json": coco(ROWS)},
    "COCO from 0": {"annotations.json": coco(ROWS, 0)},
    "YOLO": {"labels/a.v1.txt": yolo(ROWS), "data.yaml": f"names: {CLASSES}"},
    "YOLO from 1": {"a.v1.txt": yolo(ROWS, 1), "classes.txt": "\n".join(CLASSES)},
    "DOTA": {
        "labelTxt/a.v1.txt": "gsd:0.5\n"
        + "\n".join(
            f"{a} {b} {c} {b} {c} {d} {a} {d} {n.replace('_', '-')} 0" for n, (a, b, c, d) in ROWS
        )
    },
    "CSV": {"boxes.csv": table(",")},
    "CSV from a spreadsheet": {
        "boxes.csv": "\ufeffMy boxes\r\n"
        + table(";", "Image Path,XMin,YMin,XMax,YMax,Label", lambda x: f"{x:.1f}".replace(".", ","))
        + "\r\n;;;;;"
    },
}


@pytest.fixture
def folder(tmp_path):
    save(tmp_path / "a.v1.tif", painted([]))
    return tmp_path


def read(folder, files=None, **options):
    for name, text in (files or {}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    return read_dataset([folder], Labelling(**options))


def layer(folder, shapes, name="labels.gpkg", crs=UTM, **fields):
    geopandas.GeoDataFrame(fields, geometry=on_map(shapes), crs=UTM).to_crs(crs).to_file(
        folder / name
    )


@pytest.mark.parametrize("form", [*FORMS, "labels.gpkg", "labels.shp", "labels.geojson"])
def test_every_format_gives_the_same_table(folder, form):
    if form not in FORMS:
        layer(folder, shapely.force_3d(BOXES), form, 4326, Class=[name.title() for name in NAMES])
    (scene,) = read(folder, FORMS.get(form)).scenes
    assert (scene.names.tolist(), scene.kind, scene.classes) == (NAMES, "box", set(NAMES))
    assert scene.boxes == pytest.approx(shapely.bounds(BOXES), abs=1e-3)


def test_bad_boxes_are_mended_counted_and_listed(folder):
    boxes = [
        (10.5, 10, 50, 50),
        (11, 11, 51, 50),
        (50, 10, 90, 50),
        (1380, 0, 1450, 40),
        (5, 5, 5, 9),
        (300, 90, 200, 20),
        (2000, 0, 2100, 9),
    ]
    dataset = read(folder, {"a.v1.xml": voc([("tank", box) for box in boxes]), "lost.xml": voc([])})
    (scene,) = dataset.scenes
    assert scene.boxes[scene.objects].tolist() == [
        [10.5, 10, 50, 50],
        [50, 10, 90, 50],
        [1380, 0, 1400, 40],
    ]
    assert {reason.split(",")[0]: places for reason, places in dataset.notes.places.items()} == {
        "Objects labelled twice": ["a.v1.xml object 2"],
        "Shapes over the image's edge": ["a.v1.xml object 4"],
        "Flat shapes": ["a.v1.xml object 5"],
        "Inverted boxes": ["a.v1.xml object 6"],
        "Shapes outside their image": ["a.v1.xml object 7"],
        "Label files with no image": ["lost.xml"],
    }


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.v1.xml": "<annotation>"}, "not well-formed XML"),
        ({"a.v1.xml": voc([("tank", (1, "two", 3, 4))])}, "object 1 has .* where numbers belong"),
        ({"a.v1.txt": "0 100 100 20 20"}, "line 1 is not a YOLO line"),
        ({"a.json": '{"annotations": []}'}, "not whole COCO"),
        ({"a.csv": "x,y\n1,2"}, "name its columns"),
        ({"a.csv": table(";", number=lambda x: "1,234")}, "thousands or decimals"),
        ({}, "No labels"),
    ],
)
def test_unreadable_labels_name_the_cause(folder, files, cause):
    with pytest.raises(LabelError, match=cause):
        read(folder, files)


def test_run_length_masks(folder):
    ring = shapely.box(100, 100, 300, 250).difference(shapely.box(150, 130, 280, 200))
    encoded = coco_masks.encode(np.asfortranarray(painted([ring])[..., 1]))
    encoded["counts"] = encoded["counts"].decode()
    (scene,) = read(folder, {"a.json": coco(ROWS[:1], segmentation=encoded)}).scenes
    assert scene.kind == "outline"
    assert scene.shapes[0].equals(ring)


def test_parts_and_invalid_shapes(folder):
    bow_tie = shapely.Polygon([(700, 700), (800, 800), (800, 700), (700, 800)])
    layer(folder, [shapely.MultiPolygon(list(BOXES[:2])), bow_tie], "Quarries.gpkg")
    (scene,) = read(folder).scenes
    assert set(scene.names) == {"quarries"}
    assert_same(shapely.envelope(scene.shapes), [*BOXES[:2], bow_tie.envelope], 1e-6)


def test_points(folder):
    layer(folder, [shapely.MultiPoint([(100, 100), (108, 100)])], "trees.geojson", 4326)
    with pytest.raises(LabelError, match="--point-size"):
        read(folder)
    (scene,) = read(folder, point_size=6).scenes
    assert scene.boxes == pytest.approx(
        np.array([[94, 94, 106, 106], [102, 94, 114, 106]]), abs=0.01
    )


def test_labels_that_miss_the_imagery(folder):
    layer(folder, [shapely.box(50_000, 0, 50_010, 10)])
    with pytest.raises(LabelError, match=r"span 525000.*spans 500000"):
        read(folder)


def test_partial_labels(folder):
    save(folder / "unlabelled.tif", painted([]), PLACE * PLACE.translation(5000, 0))
    layer(folder, BOXES[:1])
    (scene,) = read(folder).scenes
    assert shapely.intersects_xy(scene.complete_ground(1), [600, 700], 40).tolist() == [True, False]
    assert [s.complete_ground(1).area for s in read(folder, complete=True).scenes] == [
        1_400_000
    ] * 2
    (scene,) = read(folder, aoi=on_map(shapely.box(0, 0, 1000, 100))).scenes
    assert scene.complete_ground(1).area == pytest.approx(100_000)


def test_a_reviewed_result(folder):
    fields = {"class": ["tank"] * 4 + [None], "confidence": [0.9, 0.8, 0.7, None, None]}
    layer(folder, BOXES, status=["Confirmed ", "rejected", None, None, ""], **fields)
    (scene,) = read(folder).scenes
    assert scene.roles.tolist() == ["object", "rejected", "ignored", "object", "object"]
    assert set(scene.names) == {"tank"}
    layer(folder, BOXES, status=["maybe"] * 5, **fields)
    with pytest.raises(LabelError, match="'maybe'"):
        read(folder)


def test_real_sets(data):
    for name, scenes, objects in (
        ("rsod/val", 55, 670),
        ("vhr10/val", 65, 400),
        ("airbus-oil/val", 2, 250),
        ("dota", 1, 60),
    ):
        dataset = read_dataset([data / name], Labelling())
        assert len(dataset.scenes) == scenes
        assert sum(scene.objects.sum() for scene in dataset.scenes) == pytest.approx(
            objects, rel=0.15
        )
