"""The networks, their export, and the agreement of the two engines."""

from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
import shapely
import torch
from helpers import f1

import mrff_geo
from mrff_geo.engines.base import Windows
from mrff_geo.engines.choose import load_engine
from mrff_geo.model import load_model
from mrff_geo.outlines import trace
from mrff_geo.training.design import choose_architecture
from mrff_geo_models.anchors import kmeans
from mrff_geo_models.architecture import MASK_REACH, SIZES
from mrff_geo_models.backbone import Backbone
from mrff_geo_models.card import BUNDLED, CPU_GRAPH
from mrff_geo_models.decode import Detector
from mrff_geo_models.export import Export
from mrff_geo_models.layers import Res2Unit
from mrff_geo_models.network import Network
from mrff_geo_models.ops import nms
from mrff_geo_models.runtime import onnxruntime, session


def test_with_every_switch_off_the_paper_size_is_yolov3():
    with torch.device("meta"):
        network = Network(
            choose_architecture("paper", None, ["res2", "dense", "fourth-scale"], True), 3, 80
        )
    weights = sum(p.numel() for name, p in network.named_parameters())
    # Darknet's has 61,949,149, with one layer where we have separate ones for scores and boxes.
    assert weights == 61_949_149


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("backbone", ["mrff", "vovnet"])
def test_four_scales(size, backbone):
    maps = Network(replace(SIZES[size], backbone=backbone), 5, 2)(
        torch.zeros(2, 64, 96, 5, dtype=torch.uint8)
    )
    assert [tuple(x.shape) for x in maps.logits] == [
        (2, 64 // s, 96 // s, 6) for s in (4, 8, 16, 32)
    ]


def test_a_res2_unit_sees_three_convolutions_far():
    torch.manual_seed(0)
    x = torch.rand(1, 64, 15, 15, requires_grad=True)
    Res2Unit(64).eval()(x)[..., 7, 7].sum().backward()
    assert x.grad.abs().sum((0, 1, 2)).nonzero().flatten().tolist() == list(range(4, 11))


def test_kmeans_finds_the_sizes():
    centres = np.array([[10, 12], [20, 80], [90, 30], [200, 180]])
    sizes = centres.repeat(100, 0) * np.random.default_rng(0).uniform(0.95, 1.05, (400, 2))
    assert kmeans(sizes, 4) == pytest.approx(centres, rel=0.02)


def test_nms_is_greedy_and_has_no_cap():
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 500, (3000, 2))
    sides = rng.uniform(20, 40, (3000, 2))
    scores = rng.permutation(3000) / 3000
    expected = cv2.dnn.NMSBoxes(np.hstack([corners, sides]), scores, 0.1001, 0.6)
    boxes = torch.tensor(np.hstack([corners, corners + sides]))
    assert (
        nms(boxes, torch.tensor(scores), torch.zeros(3000), 0.6, torch.tensor([0.1001])).tolist()
        == expected.tolist()
    )
    assert len(expected) > 1500


def test_outlines_are_subpixel_and_keep_holes():
    axis = ((np.arange(28) + 0.5) / 28 - 0.5) * MASK_REACH * 100
    radius = np.hypot(*np.meshgrid(axis, axis))
    masks = np.stack([np.minimum(50 - radius, radius - 20) / 2, np.full_like(radius, -5)]).astype(
        np.float32
    )
    ring, blank = trace(masks, np.array([[100, 200, 200, 300.0]] * 2), (600, 600))
    true = shapely.Point(150, 250).buffer(50).difference(shapely.Point(150, 250).buffer(20))
    assert len(ring.interiors) == 1
    assert ring.hausdorff_distance(true) < 1
    assert blank.equals(true.envelope)


def test_any_mask_gives_a_valid_outline():
    masks = np.random.default_rng(0).normal(-0.5, 2, (200, 28, 28)).astype(np.float32)
    shapes = trace(masks, np.tile([-20.0, 10, 60, 90], (200, 1)), (50, 600))
    assert (shapely.is_valid(shapes) & shapely.covered_by(shapes, shapely.box(0, 0, 50, 600))).all()


@pytest.mark.parametrize(
    "changes",
    [
        {"backbone": "vovnet", "mask_head": "blendmask"},
        {"fourth_scale": False, "dense": (False,) * 4, "full_size": True, "mask_head": "condinst"},
    ],
)
def test_the_export_computes_what_torch_does(changes, monkeypatch):
    torch.manual_seed(0)
    design = replace(SIZES["nano"], paper_head=True, **changes)
    network = Network(design, 4, 2)
    pixels = torch.randint(0, 256, (1, 96, 160, 4), dtype=torch.uint8)
    with torch.no_grad():
        for _ in range(60):  # so that normalisation brings the features to life
            network(pixels)
        expected = Detector(network.eval())(pixels, floor := torch.tensor([0.02]))
    export, feed = Export(network), {"pixels": pixels.numpy(), "floor": floor.numpy()}
    results = session(export.float32()).run(None, feed)
    quick = session(export.int8(pixels.numpy())).run(None, feed)
    monkeypatch.setattr("mrff_geo_models.export.quicken", lambda graph: None)
    plain = session(export.int8(pixels.numpy())).run(None, feed)
    assert len(plain[1]) > 10
    assert all(map(np.array_equal, quick, plain, strict=True))
    graph = session(export.float32())
    early = graph.run(None, {"pixels": feed["pixels"]})[4:]
    given = {f"given{i}": cells for i, cells in enumerate(early)}
    staged = graph.run(None, given | {"floor": feed["floor"]})[:4]
    assert all(map(np.array_equal, staged, results[:4], strict=True))
    # The first few, since later scores tie; and inside the window, where masks are used.
    rows = np.flatnonzero(((results[0] > 8) & (results[0] < (152, 88, 152, 88))).all(1))[:5]
    assert len(rows) == 5
    for got, wanted in zip(results[:4], expected[1:], strict=True):
        assert got[rows] == pytest.approx(wanted[rows].numpy(), abs=2e-3)


def test_the_bundled_graph_has_no_float_convolution(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "run.onnx"), 3
    onnxruntime.InferenceSession(BUNDLED / CPU_GRAPH, options)
    nodes = onnx.load(tmp_path / "run.onnx").graph.node
    early, late = (x.g for node in nodes for x in node.attribute if x.name == "then_branch")
    for graph in (early, late):
        kinds = {node.op_type for node in graph.node}
        assert "QLinearConv" in kinds
        assert not {"Conv", "FusedConv", "QuantizeLinear"} & kinds


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("res2", [False, True])
def test_early_reach_is_how_far_the_early_maps_see(size, res2):
    design = replace(SIZES[size], res2=(res2,) * 4, widths=(32,) * 4)
    backbone = Backbone(design, 1).double().eval()
    for weight in backbone.parameters():
        torch.nn.init.constant_(weight, 0.1)  # so that no ReLU hides a pixel
    x = torch.ones(1, 1, 8, 512, dtype=torch.double, requires_grad=True)
    backbone.early(x)[-1][..., 256 // 8].sum().backward()
    seen = x.grad.sum((0, 1, 2)).nonzero().flatten() - 256
    assert -seen.min() == seen.max() == design.early_reach


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_a_window_finds_the_same_whichever_others_share_its_layers(farm, device, monkeypatch):
    def search():
        found = mrff_geo.detect(farm[0], tile_size=330, stride=211, device=device, confidence=0.2)
        return np.c_[found.bounds, found.confidence]

    together = search()
    monkeypatch.setattr("mrff_geo.tiling._BLOCK_WINDOWS", 1)
    monkeypatch.setattr("mrff_geo.tiling._COLUMN_WIDTH", 330)
    monkeypatch.setattr("mrff_geo.engines.tiles._SIDE", 200)
    alone = search()
    assert len(alone) >= 46
    assert alone == pytest.approx(together, abs=0 if device == "cpu" else 0.01, rel=0)


def test_the_engines_find_the_same_objects(data):
    scene = data / "airbus-oil/val/306e5537.jpg"
    cpu, other = (mrff_geo.detect(scene, device=device) for device in ("cpu", "torch-cpu"))
    print(len(cpu), f1(cpu, other))
    assert len(cpu) > 40
    assert f1(cpu, other) >= 0.97


@pytest.mark.parametrize("context", [0, 32])
def test_running_out_of_memory_halves_the_batch(farm, context, monkeypatch):
    image = cv2.imread(str(farm[0]))[..., ::-1].copy()
    origins = np.array([[x, 100] for x in range(0, 700, 100)])
    windows = Windows(image, origins, (300, 300), context)
    engine = load_engine(load_model(), "torch-cpu")
    expected, late, sizes = engine(windows, 0.3), Network.late, []

    def scarce(network, early):
        sizes.append(len(early[0]))
        if len(early[0]) > 2:
            raise torch.OutOfMemoryError
        return late(network, early)

    monkeypatch.setattr(Network, "late", scarce)
    engine.batch_pixels = 8 * 320**2
    found = engine(windows, 0.3)
    assert sizes == [7, 3, *[1] * 7]
    assert np.bincount(found.view).tolist() == np.bincount(expected.view).tolist()
    assert np.sort(found.scores) == pytest.approx(np.sort(expected.scores), abs=1e-4)
