import json

import geopandas
import numpy as np
import pytest
import shapely
from helpers import BOXES, UTM, exact, on_map, painted, run, save
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import mrff_geo


def write(path, shapes, **fields):
    geopandas.GeoDataFrame(fields, geometry=on_map(shapes), crs=UTM).to_file(path)
    return path


@pytest.fixture
def scene(tmp_path):
    return save(tmp_path / "a.tif", painted(BOXES))


@pytest.mark.parametrize("seed", range(3))
def test_coco_ap_agrees_with_pycocotools(scene, tmp_path, seed):
    rng = np.random.default_rng(seed)
    corners = np.mgrid[20:1250:130, 20:850:130].reshape(2, -1).T
    truth = np.hstack(
        [
            corners,
            corners
            + np.exp(rng.uniform(2.3, 4.8, (len(corners), 1))) * rng.uniform(0.9, 1, corners.shape),
        ]
    )
    kinds, picks = rng.integers(0, 2, len(truth)), rng.integers(0, len(truth), 150)
    found = truth[picks] + rng.normal(0, 0.08, (150, 4)) * np.tile(
        truth[picks, 2:] - truth[picks, :2], 2
    )
    scores, guesses = rng.uniform(0.02, 1, 150), np.where(rng.random(150) < 0.85, kinds[picks], 0)
    names = np.array(["a", "b"])
    labels = write(tmp_path / "labels.gpkg", shapely.box(*truth.T), **{"class": names[kinds]})
    result = write(
        tmp_path / "found.gpkg",
        shapely.box(*found.T),
        **{"class": names[guesses], "confidence": scores},
    )
    ours = mrff_geo.evaluate(scene, labels, detections=result, complete=True)["coco"]

    def notes(boxes, classes):
        sides = boxes[:, 2:] - boxes[:, :2]
        return [
            {
                "id": i + 1,
                "image_id": 1,
                "category_id": int(k),
                "bbox": [*b[:2], *s],
                "area": s.prod(),
                "iscrowd": 0,
            }
            for i, (b, s, k) in enumerate(zip(boxes, sides, classes, strict=True))
        ]

    reference = COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": 1}],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": notes(truth, kinds),
    }
    reference.createIndex()
    guessed = reference.loadRes(
        [note | {"score": s} for note, s in zip(notes(found, guesses), scores, strict=True)]
    )
    check = COCOeval(reference, guessed, "bbox")
    check.evaluate(), check.accumulate(), check.summarize()
    assert list(ours.values()) == pytest.approx(check.stats[:6], abs=1e-6)


def test_counts_curves_and_outcomes(scene, tmp_path):
    labels = write(tmp_path / "thing.gpkg", [*BOXES[:3], shapely.box(100, 800, 140, 850)])
    exhibits = {"plot": tmp_path / "pr.png", "output": tmp_path / "o.gpkg"}
    figures = mrff_geo.evaluate(scene, labels, model=exact(), complete=True, beta=2, **exhibits)
    assert [
        figures[key] for key in ("hits", "false_alarms", "precision", "recall", "miss_rate")
    ] == [3, 2, 0.6, 0.75, 0.25]
    assert figures["f_beta"] == pytest.approx(5 * 0.6 * 0.75 / (4 * 0.6 + 0.75))
    right = shapely.area(BOXES[:3]).sum()
    by_area = figures["survey"]["by_area"]
    assert [by_area["precision"], by_area["recall"]] == pytest.approx(
        [right / shapely.area(BOXES).sum(), right / (right + 2000)]
    )
    assert geopandas.read_file(exhibits["output"])["outcome"].value_counts().to_dict() == {
        "hit": 3,
        "false_alarm": 2,
        "miss": 1,
    }
    assert exhibits["plot"].read_bytes().startswith(b"\x89PNG")


def test_unlabelled_ground_is_not_scored(scene, tmp_path):
    labels = write(tmp_path / "thing.gpkg", BOXES[:2])
    assert (
        mrff_geo.evaluate(scene, labels, model=exact(), aoi=on_map(shapely.box(0, 0, 500, 500)))[
            "false_alarms"
        ]
        == 0
    )
    assert (
        mrff_geo.evaluate(scene, labels, model=exact())["false_alarms"] == 1
    )  # the others are a window away


def test_points_match_by_distance(scene, tmp_path):
    points = shapely.points(
        shapely.get_coordinates(shapely.centroid(BOXES)) + np.c_[[0, 5, 11, 13, 40], np.zeros(5)]
    )
    figures = mrff_geo.evaluate(
        scene, write(tmp_path / "thing.gpkg", points), model=exact(), match_distance=6
    )
    assert (figures["hits"], figures["false_alarms"]) == (3, 2)


def test_mask_ap_tells_outlines_from_boxes(tmp_path):
    ship = shapely.affinity.rotate(shapely.box(200, 280, 400, 320), 45)
    scene = save(tmp_path / "a.tif", painted([ship]))
    for angle, mask_ap in ((0, 1), (90, 0)):
        labels = write(tmp_path / "thing.gpkg", [shapely.affinity.rotate(ship, angle)])
        figures = mrff_geo.evaluate(scene, labels, model=exact(outlines=True))
        assert (figures["coco"]["ap50"], figures["mask"]["ap50"]) == (1, mask_ap)


def test_a_finished_run_scores_as_its_model_does(farm, tmp_path):
    run("detect", farm[0], "-o", tmp_path / "a.gpkg")
    stored = json.loads(
        run("evaluate", *farm, "--detections", tmp_path / "a.gpkg", "--json").stdout
    )
    direct = json.loads(run("evaluate", *farm, "--json").stdout)
    assert stored["hits"] == direct["hits"] >= 44
    assert "COCO masks" in run("evaluate", *farm).stdout
    assert "--rename" in run("evaluate", *farm, "--rename", "storage_tank=silo").stderr


def test_the_bundled_model_on_real_scenes(data):
    assert mrff_geo.evaluate(data / "airbus-aircraft/val", complete=True)["map50"] > 0.95
