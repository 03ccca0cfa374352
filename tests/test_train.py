import json
import shutil
from dataclasses import replace
from itertools import chain, islice, product

import geopandas
import numpy as np
import pytest
import shapely
import torch
from helpers import BOXES, PLACE, UTM, f1, on_map, painted, run, save

import mrff_geo
from mrff_geo.errors import OutputError, TrainingError
from mrff_geo.evaluation.predict import open_labelled
from mrff_geo.labels.dataset import Labelling, read_dataset
from mrff_geo.training.prepare import prepare
from mrff_geo.training.recipe import load_recipe
from mrff_geo.training.scale import choose_scale
from mrff_geo.training.split import split_by_ground
from mrff_geo_models.anchors import fit_anchors
from mrff_geo_models.architecture import SIZES
from mrff_geo_models.batch import gather
from mrff_geo_models.card import Inputs
from mrff_geo_models.crops import CELL, draw_crop
from mrff_geo_models.loop import Trainer
from mrff_geo_models.losses import detection_loss
from mrff_geo_models.network import Network
from mrff_geo_models.sampler import Sampler
from mrff_geo_models.schedule import Schedule


def labelled(folder, shapes, pixels=None, fields=None, **options):
    save(folder / "a.tif", painted(shapes) if pixels is None else pixels)
    geopandas.GeoDataFrame(fields or {}, geometry=on_map(shapes), crs=UTM).to_file(
        folder / "thing.gpkg"
    )
    return [
        open_labelled(scene, Inputs(), None)
        for scene in read_dataset([folder], Labelling(**options)).scenes
    ]


@pytest.fixture(autouse=True)
def plain_colours(request, monkeypatch):
    if "crops" in request.node.name:
        monkeypatch.setattr("mrff_geo_models.crops.vary", lambda pixels, rng: pixels)


def crops_of(grounds, count=60):
    sampler = Sampler(grounds, np.random.default_rng(0))
    return [draw_crop(grounds, sampler.plan(192, 0.5), True) for _ in range(count)]


def test_crops_carry_their_labels_through_any_warp(tmp_path):
    ships = [shapely.affinity.rotate(box, 30) for box in BOXES[:4]]
    grounds, seen = prepare(labelled(tmp_path, ships, complete=True), ["thing"], tmp_path), 0
    for crop in (crop for crop in crops_of(grounds) if len(crop.tiles) == len(crop.boxes) == 1):
        rows, columns = np.nonzero(crop.pixels[..., 0] > 170)
        assert crop.boxes[0] == pytest.approx(
            [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=2.5
        )
        box, mask = crop.masks[0]
        if crop.boxes[0].min() > 0 and crop.boxes[0].max() < 192:
            assert mask.mean() / 255 * 1.44 * np.prod(box[2:] - box[:2]) == pytest.approx(
                len(rows), rel=0.08
            )
            seen += 1
    assert seen > 5


def test_crops_never_teach_an_unknown_object_as_background(tmp_path):
    fields = {"status": ["confirmed", None, "confirmed", None, None], "confidence": 0.9}
    pixels = painted([*BOXES, shapely.box(680, 300, 760, 700)])
    pairs = labelled(tmp_path, BOXES, pixels, fields, aoi=on_map(shapely.box(0, 0, 660, 700)))
    unknown = 0
    for crop in crops_of(prepare(pairs, ["thing", "other"], tmp_path), 150):
        assert not crop.taught[..., 1].any()
        bright = (crop.pixels[..., 0] > 240).reshape(48, CELL, 48, CELL).all((1, 3))
        for x0, y0, x1, y1 in crop.boxes:
            bright[int(y0 // CELL) : int(y1 // CELL) + 1, int(x0 // CELL) : int(x1 // CELL) + 1] = (
                False
            )
        assert not (bright & crop.taught[..., 0]).any()
        unknown += bright.any()
    assert unknown > 10


def test_markings_on_crops_keep_off_the_objects(tmp_path):
    grounds = prepare(labelled(tmp_path, BOXES, complete=True), ["thing"], tmp_path)
    sampler, marked = Sampler(grounds, np.random.default_rng(0)), 0
    for plan in [sampler.plan(192, 0.5) for _ in range(100)]:
        plain, crop = (draw_crop(grounds, plan, False, markings) for markings in (False, True))
        rows, columns = np.nonzero((plain.pixels != crop.pixels).any(2))
        objects = shapely.union_all([shapely.box(*box) for box in plain.boxes])
        assert not shapely.contains_xy(objects, columns + 0.5, rows + 0.5).any()
        assert np.array_equal(plain.boxes, crop.boxes)
        marked += len(rows) > 0
    assert 20 < marked < 60


@pytest.mark.parametrize(("length", "sides"), [(330, {256, 448}), (100, {256})])
def test_an_object_longer_than_the_crops_is_also_shown_whole(tmp_path, length, sides):
    bridge = shapely.box(300, 300, 300 + length, 340)
    grounds = prepare(labelled(tmp_path, [bridge], complete=True), ["thing"], tmp_path)
    network, schedule = Network(SIZES["nano"], 3, 1), Schedule(100, 0)
    trainer = Trainer(network, grounds, schedule, tmp_path / "checkpoint", torch.device("cpu"))
    plans = list(chain.from_iterable(islice(trainer._plans(), 24)))
    assert {plan.side for plan in plans} == sides
    assert any(
        box.min() > 0 and box.max() < plan.side and max(box[2:] - box[:2]) > 0.95 * length
        for plan in plans
        for box in draw_crop(grounds, plan, False).boxes
    )


def test_a_recipe_teaches_absent_classes_but_never_scores_them(tmp_path):
    for split in ("train", "val"):
        (tmp_path / "set" / split).mkdir(parents=True)
        labelled(tmp_path / "set" / split, BOXES)
    (tmp_path / "recipe.toml").write_text(
        '[[sources]]\nfolder = "set"\nlabels = ["thing"]\nabsent = ["other"]\n'
        'unsure = {"a.tif" = [[900, 10, 950, 70]]}'
    )
    recipe = load_recipe(tmp_path / "recipe.toml")
    (train,), (val,) = (recipe.read(tmp_path, split) for split in ("train", "val"))
    (ground,) = prepare([open_labelled(train, Inputs(), None)], ["thing", "other"], tmp_path)
    assert ground.taught.all()
    assert ground.ignored.tolist() == [[900, 10, 950, 70]]
    assert len(ground.boxes) == val.objects.sum() == len(BOXES)
    assert val.classes == {"thing"}


def test_the_tiles_of_a_mosaic_fill_its_crops(tmp_path):
    grounds = prepare(labelled(tmp_path, [shapely.box(500, 500, 520, 520)]), ["thing"], tmp_path)
    crops = crops_of(grounds)
    assert {len(crop.tiles) for crop in crops} == {1, 4, 9}
    for crop in crops:
        xs, ys = ({tile[axis] for tile in crop.tiles} for axis in (0, 1))
        assert {tile[:2] for tile in crop.tiles} == set(product(xs, ys))
        assert len(xs) * len(ys) == len(crop.tiles)
        assert crop.pixels.shape[:2] == (max(ys), max(xs)) == (192, 192)
        for x0, y0, x1, y1 in crop.boxes:
            place = crop.layout().focus_at((x0 + x1) / 2, (y0 + y1) / 2, 0)
            assert shapely.contains_xy(shapely.box(*grounds[0].boxes[0]), place.x, place.y)


def test_the_same_ground_is_never_on_both_sides(tmp_path):
    for step, count in ((300, 3), (3000, 8)):
        (folder := tmp_path / str(step)).mkdir()
        for i in range(count):
            for day in range(2):
                save(
                    folder / f"{i}_{day}.tif",
                    painted([], (600, 600)),
                    PLACE * PLACE.translation(i * step + day * 90, 0),
                )
        boxes = [
            shapely.box(x, 99, x + 20, 119)
            for i in range(count)
            for x in range(i * step, i * step + 300, 50)
        ]
        geopandas.GeoSeries(on_map(boxes), crs=UTM).to_file(folder / "labels.gpkg")
        sides = split_by_ground(
            [open_labelled(s, Inputs(), None) for s in read_dataset([folder], Labelling()).scenes],
            0,
        )
        train, val = (
            shapely.union_all(
                [shapely.transform(own.ground, own.header.placement.to_map) for own, _ in side]
            )
            for side in sides
        )
        assert train.intersection(val).area < 1e-3
        assert 0.1 < shapely.intersects(val, shapely.centroid(on_map(boxes))).mean() < 0.35


@pytest.mark.parametrize(
    ("side", "finest", "coarsest"), [(900, 1.5, 3), (40, 0.5, 0.5), (6, 0.25, 0.26)]
)
def test_the_working_resolution_suits_the_objects(tmp_path, side, finest, coarsest):
    ((scene, _),) = labelled(tmp_path, [shapely.box(10, 10, 10 + side, 10 + side)])
    assert finest <= choose_scale([scene], Inputs(), None).resolution[0] <= coarsest


def trainer(folder, grounds, paper=False, **schedule):
    torch.manual_seed(0)
    network = Network(replace(SIZES["nano"], paper_head=paper), 3, 1)
    network.set_anchors(torch.from_numpy(fit_anchors(grounds, 12, 0)))
    plan = Schedule(seconds=0, crop=96, batch=4, paper=paper, **schedule)
    return Trainer(network, grounds, plan, folder / "checkpoint", torch.device("cpu"))


@pytest.fixture
def grounds(tmp_path):
    return prepare(labelled(tmp_path, BOXES), ["thing"], tmp_path)


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, grounds):
    def stop(history):
        if history.step == 3:
            raise KeyboardInterrupt

    whole, first, second = (trainer(tmp_path, grounds, steps=6) for _ in range(3))
    whole.run(lambda network: 0, lambda history: None)
    with pytest.raises(KeyboardInterrupt):
        first.run(lambda network: 0, stop)
    first.save()
    second.restore()
    second.run(lambda network: 0, lambda history: None)
    assert second.history.losses == whole.history.losses
    torch.testing.assert_close(second.best.state_dict(), whole.best.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("paper", [False, True])
def test_both_losses_fall(tmp_path, grounds, paper):
    own = trainer(tmp_path, grounds, paper, steps=70, rate=1e-3 if paper else 8e-3)
    # The run's own batches differ too much to compare, and mining makes the later ones harder.
    sampler = Sampler(grounds, np.random.default_rng(1))
    plans = [sampler.plan(own.schedule.crop, 0) for _ in range(48)]
    batch = gather([draw_crop(grounds, plan, with_masks=False) for plan in plans])

    @torch.no_grad()
    def loss():
        return sum(detection_loss(own.network, own.network(batch.pixels), batch).parts.values())

    before = loss()
    own.run(lambda network: 0, lambda history: None)
    assert loss() < 0.9 * before


def test_loader_workers_and_mixed_precision_as_on_a_gpu(tmp_path, grounds):
    own = trainer(tmp_path, grounds, steps=2)
    own.workers, own.precision = 1, torch.bfloat16
    own.run(lambda network: 0, lambda history: None)
    assert own.history.crops == 8


def test_a_nan_loss_stops_the_run(tmp_path, grounds):
    with pytest.raises(TrainingError, match=r"NaN at step \d+.*--learning-rate"):
        trainer(tmp_path, grounds, steps=20, rate=1e30).run(lambda network: 0, lambda history: None)


def test_from_labels_to_a_model_through_an_interrupt(farm, tmp_path, monkeypatch, caplog):
    scene, model = shutil.copy(farm[0], tmp_path), tmp_path / "model"
    command = [
        "train",
        scene,
        farm[1],
        "-o",
        model,
        "--rename",
        "storage_tank=Silo",
        "--steps",
        60,
        "--batch",
        6,
    ]
    step = Trainer._step

    def interrupted(self, *arguments):
        if self.history.step == 5:
            raise KeyboardInterrupt
        return step(self, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_step", interrupted)
        result = run(*command)
    assert result.exit_code == 130
    assert "non-commercial" in result.stderr
    assert "root" not in {record.name for record in caplog.records}
    assert mrff_geo.info(model)["training"]["steps"] == 5
    assert "--resume" in run(*command).stderr

    figures = json.loads(run(*command, "--resume", "--json").stdout)
    assert figures["steps"] == 60
    assert figures["score_spread"] > 1  # so short a run leaves its scores low
    assert figures["thresholds"]["silo"] > 0.3
    names = {
        "card.json",
        "weights.safetensors",
        "cpu.onnx",
        "curves.png",
        "training_crops.png",
        "validation.png",
    }
    assert {path.name for path in model.iterdir()} == names
    assert not any(str(tmp_path).encode() in (model / name).read_bytes() for name in names)
    assert (
        f1(
            geopandas.read_file(farm[1]).assign(**{"class": "silo"}),
            mrff_geo.detect(scene, model=model),
        )
        > 0.85
    )
    assert mrff_geo.info(model)["geometry"] == "outline"


def test_a_folder_of_other_things_is_never_replaced(farm, tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(OutputError, match="not a model"):
        mrff_geo.train(*farm, output=tmp_path, overwrite=True)
