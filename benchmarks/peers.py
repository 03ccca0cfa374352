"""Drives our network with a peer, at 600/300. Run by speed.py in that peer's own venv.

    peers.py sahi|deepforest torch|cuda|GRAPH.onnx SCENE

The peers get every help that we can give: the folded network in channels-last, our decode, all
cores, no outlines, no whole-image pass, and only the boxes over the threshold. On a GPU, SAHI gets
batches.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
sys.path.append(str(Path(__file__).resolve().parents[1] / "models"))

import numpy as np

from mrff_geo_models.card import BUNDLED, load_card

CARD = load_card(BUNDLED)
THRESHOLDS = np.array([CARD.thresholds[name] for name in CARD.classes], np.float32)
GPU_BATCH = 64
Infer = Callable[[np.ndarray], list[np.ndarray]]


def load(backend: str) -> Infer:
    """From 608 px windows to the window, box, score and class of each detection."""
    floor = THRESHOLDS.min(keepdims=True)
    if backend.endswith(".onnx"):
        import onnxruntime

        session = onnxruntime.InferenceSession(backend, providers=["CPUExecutionProvider"])

        def infer_one(pixels: np.ndarray) -> list[np.ndarray]:
            found = session.run(["boxes", "scores", "classes"], {"pixels": pixels, "floor": floor})
            return [np.zeros(len(found[0]), int), *found]

        return infer_one
    import torch

    from mrff_geo_models.decode import Detector
    from mrff_geo_models.weights import load_network

    device, network = "cuda" if backend == "cuda" else "cpu", load_network(BUNDLED, CARD).folded()
    network.masks = None
    detector = Detector(network.to(device))

    @torch.inference_mode()
    def infer(pixels: np.ndarray) -> list[np.ndarray]:
        with torch.autocast(device, torch.float16, enabled=device == "cuda"):
            maps = network(torch.from_numpy(pixels).to(device))
        return [
            x.cpu().numpy() for x in detector.decode(maps, torch.from_numpy(floor).to(device))[:4]
        ]

    return infer


def detect(infer: Infer, windows: list[np.ndarray]) -> list[list[np.ndarray]]:
    """Each window's boxes, scores and classes."""
    pixels = np.zeros((len(windows), 608, 608, 3), np.uint8)
    for frame, window in zip(pixels, windows, strict=True):
        frame[: window.shape[0], : window.shape[1]] = window
    view, boxes, scores, classes = infer(pixels)
    boxes = boxes.clip(0, 600)
    kept = (scores >= THRESHOLDS[classes]) & (boxes[:, 2:] > boxes[:, :2]).all(1)
    return [[x[kept & (view == i)] for x in (boxes, scores, classes)] for i in range(len(windows))]


def sahi(backend: str, scene: str) -> int:
    from sahi.models.base import DetectionModel
    from sahi.predict import get_sliced_prediction
    from sahi.prediction import ObjectPrediction

    class Model(DetectionModel):
        def load_model(self) -> None:
            self.model = load(backend)

        def set_device(self, device: str | None = None) -> None:
            self.device = "cpu"  # or it would import torch, which onnxruntime does not need

        def perform_inference(self, image: np.ndarray) -> None:
            self.perform_batch_inference([image])

        def perform_batch_inference(self, images: list[np.ndarray]) -> None:
            self._original_predictions = detect(self.model, images)

        def _create_object_prediction_list_from_original_predictions(
            self, shift_amount_list: Any, full_shape_list: Any
        ) -> None:
            self._object_prediction_list_per_image = [
                [
                    ObjectPrediction(
                        box,
                        kind,
                        CARD.classes[kind],
                        score=score,
                        shift_amount=shift,
                        full_shape=shape,
                    )
                    for box, score, kind in zip(*(x.tolist() for x in found), strict=True)
                ]
                for found, shift, shape in zip(
                    self._original_predictions, shift_amount_list, full_shape_list, strict=True
                )
            ]

    batch = GPU_BATCH if backend == "cuda" else 1
    result = get_sliced_prediction(
        scene, Model(), 600, 600, 0.5, 0.5, perform_standard_pred=False, verbose=0, batch_size=batch
    )
    return len(result.object_prediction_list)


def deepforest(backend: str, scene: str) -> int:
    import torch
    from deepforest import main

    infer = load(backend)

    class Model(torch.nn.Module):
        def forward(self, images: list[torch.Tensor]) -> list[dict[str, torch.Tensor]]:
            results = detect(
                infer, [(image * 255).round().byte().permute(1, 2, 0).numpy() for image in images]
            )
            return [
                dict(zip(("boxes", "scores", "labels"), map(torch.from_numpy, r), strict=True))
                for r in results
            ]

    numbers = {name: number for number, name in enumerate(CARD.classes)}
    model = main.deepforest(Model(), config_args={"accelerator": "cpu", "workers": 0})
    model.numeric_to_label_dict = dict(map(reversed, numbers.items()))
    return len(model.predict_tile(scene, patch_size=600, patch_overlap=0.5))


if __name__ == "__main__":
    peer, backend, scene = sys.argv[1:]
    print({"sahi": sahi, "deepforest": deepforest}[peer](backend, scene))
