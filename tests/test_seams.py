"""The mosaicker, fed exactly what each window would see."""

from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from helpers import assert_same, exact, on_map, painted, save
from shapely import affinity

import mrff_geo
from mrff_geo import detections
from mrff_geo.detections import Detections, from_shapes
from mrff_geo.pipeline import Sighted
from mrff_geo.settings import Keeping
from mrff_geo.tiling import Axis, Tiling

SIDE = 2500
RING = shapely.Point(1100, 1100).buffer(650).difference(shapely.Point(1100, 1100).buffer(480))
L_SHAPE = shapely.union(shapely.box(200, 200, 380, 1700), shapely.box(200, 1520, 1600, 1700))


def tiling(stride=300):
    return Tiling(*[Axis.regular(SIDE, 600, stride)] * 2)


def views_of(shapes, grid, outlines, scores=0.9):
    windows = shapely.box(*grid.bounds(np.arange(grid.x.count * grid.y.count)).T)
    shapes = np.array(shapes, object)
    view, which = shapely.STRtree(shapes).query(windows, "intersects")
    seen = shapely.intersection(shapes[which], windows[view])
    raw = from_shapes(seen, np.full(len(seen), scores), np.zeros(len(seen), int), view)[
        shapely.area(seen) > 0
    ]
    return raw if outlines else Detections(raw.boxes, raw.scores, raw.classes, raw.view)


def merged(raw, grid, rule="union", threshold=0.3):
    sighted = Sighted(SimpleNamespace(area=None), grid, raw, shapely.box(0, 0, SIDE, SIDE), 0)
    return sighted.objects(Keeping(np.full(2, threshold), rule))


def scattered(rng, count, largest):
    shapes = []
    for _ in range(count):
        corner = rng.uniform(0, SIDE - 10, 2)
        sides = np.exp(rng.uniform(np.log(8), np.log(largest), 2))
        box = shapely.box(*corner, *np.minimum(corner + sides, SIDE))
        if not shapely.dwithin(box, shapes, 14).any():
            shapes.append(box)
    return shapes


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("rule", ["union", "best", "dissolve"])
@pytest.mark.parametrize("outlines", [False, True])
def test_random_objects_grids_and_orders(seed, rule, outlines):
    rng = np.random.default_rng(seed)
    grid, shapes = tiling(int(rng.choice([170, 300, 437, 590, 600]))), scattered(rng, 120, 1300)
    raw = views_of(shapes, grid, outlines)
    if seed % 2:
        raw.scores[:] = rng.uniform(0.35, 1, len(raw))
    objects = merged(raw, grid, rule)
    assert_same(objects.shapes, shapes, 1e-6)
    shuffled = merged(raw[rng.permutation(len(raw))], grid, rule)
    assert np.array_equal(shuffled.boxes, objects.boxes)
    assert np.array_equal(shuffled.scores, objects.scores)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("shape", [RING, L_SHAPE], ids=["ring", "L"])
@pytest.mark.parametrize("stride", [300, 600])
def test_shapes_over_many_windows_are_one_polygon(seed, shape, stride):
    shape = affinity.translate(shape, *np.random.default_rng(seed).uniform(0, 600, 2))
    grid = tiling(stride)
    (found,) = merged(views_of([shape], grid, True), grid).shapes
    assert found.is_valid
    assert found.geom_type == "Polygon"
    assert len(found.interiors) == len(shape.interiors)
    assert found.intersection(shape).area / found.union(shape).area > 0.999
    assert_same(merged(views_of([shape], grid, False), grid).shapes, [shape.envelope], 1e-6)


@pytest.mark.parametrize("offset", range(0, 300, 37))
def test_close_neighbours_stay_apart(offset):
    tanks = [shapely.box(offset + 40 * i, 580, offset + 40 * i + 40, 620) for i in range(40)]
    aircraft = [
        shapely.box(offset + 30 * i, 870 + 4 * i, offset + 30 * i + 90, 960 + 4 * i)
        for i in range(20)
    ]
    ship = affinity.rotate(shapely.box(0, 0, 260, 22), 45)
    ships = [affinity.translate(ship, 400 + offset + 17 * i, 1700 - 17 * i) for i in range(12)]
    grid = tiling()
    assert_same(
        merged(views_of(tanks + aircraft, grid, False), grid).shapes, tanks + aircraft, 1e-6
    )
    assert_same(merged(views_of(ships, grid, True), grid).shapes, ships, 1e-6)


def test_ships_seen_by_different_windows_are_not_one():
    ship = affinity.rotate(shapely.box(350, 440, 550, 455), 45)
    ships = np.array([ship, affinity.translate(ship, 12, -12)])
    raw = from_shapes(ships, np.array([0.9, 0.8]), np.zeros(2, int), np.array([0, 1]))
    assert_same(merged(raw, tiling()).shapes, ships, 1e-6)


def test_a_cut_piece_changes_neither_class_nor_shape():
    grid, box = tiling(), shapely.box(560, 100, 660, 180)
    raw = views_of([box], grid, False, scores=0.6)
    cut = raw.boxes[:, 2] - raw.boxes[:, 0] < 100
    raw.scores[cut], raw.classes[cut] = 0.99, 1
    objects = merged(raw, grid)
    assert (objects.classes.tolist(), objects.scores.tolist(), objects.sightings.tolist()) == (
        [0],
        [0.6],
        [3],
    )
    assert objects.boxes.tolist() == [list(box.bounds)]


@pytest.mark.parametrize(
    ("rule", "boxes"),
    [
        ("union", [[400, 400, 454, 452], [445, 400, 495, 450]]),
        ("best", [[400, 400, 450, 450], [445, 400, 495, 450]]),
        ("dissolve", [[400, 400, 495, 452]]),
    ],
)
def test_the_three_rules(rule, boxes):
    seen = [[400, 400, 450, 450], [404, 402, 454, 452], [392, 392, 450, 450], [445, 400, 495, 450]]
    raw = Detections(
        np.array(seen, float),
        np.array([0.9, 0.7, 0.2, 0.5]),
        np.zeros(4, int),
        np.array([0, 1, 8, 0]),
    )
    objects = merged(raw, tiling(), rule)
    assert objects.boxes.tolist() == boxes
    assert objects.scores[0] == 0.9


def test_a_part_seen_as_an_object_is_absorbed():
    shapes = np.array([shapely.box(100, 100, 200, 200), shapely.box(110, 110, 140, 140)])
    objects = merged(
        from_shapes(shapes, np.array([0.7, 0.8]), np.zeros(2, int), np.zeros(2, int)), tiling()
    )
    assert (objects.boxes.tolist(), objects.scores.tolist()) == ([[100, 100, 200, 200]], [0.8])


@pytest.mark.parametrize(("shift", "count"), [(20, 2), (2, 1)])
def test_outlines_of_one_size_are_one_object_only_if_they_coincide(shift, count):
    shapes = shapely.box([100, 100 + shift], 100, [200, 200 + shift], 200)
    raw = from_shapes(shapes, np.array([0.7, 0.8]), np.zeros(2, int), np.zeros(2, int))
    assert len(merged(raw, tiling())) == count


def test_an_absorbed_outline_absorbs_no_other():
    shapes = shapely.box([100, 100, 160], 100, [150, 200, 200], 150)
    objects = merged(
        from_shapes(shapes, np.array([0.9, 0.6, 0.5]), np.zeros(3, int), np.zeros(3, int)), tiling()
    )
    assert objects.boxes.tolist() == [[100, 100, 150, 150], [160, 100, 200, 150]]


def test_a_piece_that_the_whole_view_denies_is_dropped():
    raw = Detections(
        np.array([[570.0, 100, 600, 140]]), np.array([0.9]), np.zeros(1, int), np.zeros(1, int)
    )
    assert len(merged(raw, tiling())) == 0


@pytest.mark.parametrize("extent", [1, 599, 600, 601, 900, 7680])
def test_windows_cover_the_scene_and_reach_its_edge(extent):
    for axis in (Axis.regular(extent, 600, 300), Axis.single_pass(extent, 150)):
        starts = axis.starts(np.arange(axis.count))
        assert (starts[0], starts[-1] + axis.size) == (0, extent)
        assert (np.diff(starts) > 0).all()
        assert (np.diff(starts) <= axis.size - 150).all()


def test_700_objects_in_one_window(tmp_path):
    boxes = [
        shapely.box(x, y, x + 12, y + 12) for x in range(10, 570, 20) for y in range(10, 510, 20)
    ]
    found = mrff_geo.detect(save(tmp_path / "a.tif", painted(boxes, (600, 600))), model=exact())
    assert len(boxes) == 700
    assert_same(found.geometry, on_map(boxes), 0.005)


@pytest.mark.parametrize("geometry", ["outline", "rotated"])
def test_objects_are_measured_alike_in_parts(tmp_path, monkeypatch, geometry):
    shapes = scattered(np.random.default_rng(0), 200, 80)
    scene = save(tmp_path / "a.tif", painted(shapes))

    def search():
        return mrff_geo.detect(scene, model=exact(outlines=True), geometry=geometry, min_size=12)

    whole = search()
    monkeypatch.setattr(detections, "_PART", 4)
    assert 12 < len(whole) < len(shapes)
    assert search().equals(whole)


def test_a_ring_through_the_whole_pipeline(tmp_path):
    found = mrff_geo.detect(
        save(tmp_path / "a.tif", painted([RING], (1900, 1900))), model=exact(outlines=True)
    )
    (ring,), true = found.geometry, on_map(RING)
    assert len(ring.interiors) == 1
    assert ring.intersection(true).area / ring.union(true).area > 0.98
    assert found["area_m2"][0] == pytest.approx(true.area, rel=0.01)
