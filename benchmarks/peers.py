"""Drives our network with a peer, at 600/300. Run by speed.py in that peer's own venv.

    peers.py sahi|deepforest torch|cuda|GRAPH.onnx SCENE

The peers get every help that we can give: the folded network in channels-last, our decode, all
cores, no outlines, no whole-image pass, and only the boxes over the threshold.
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
Infer = Callable[[np.ndarray], list[np.ndarray]]


def load(backend: str) -> Infer:
    """From a 608 px window to its boxes, scores and classes."""
    floor = THRESHOLDS.min(keepdims=True)
    if backend.endswith(".onnx"):
        import onnxruntime

        session = onnxruntime.InferenceSession(backend, providers=["CPUExecutionProvider"])
        return lambda pixels: session.run(
            ["boxes", "scores", "classes"], {"pixels": pixels, "floor": floor}
        )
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
            x.cpu().numpy() for x in detector.decode(maps, torch.from_numpy(floor).to(device))[1:4]
        ]

    return infer


def detect(infer: Infer, window: np.ndarray) -> list[np.ndarray]:
    pixels = np.zeros((1, 608, 608, 3), np.uint8)
    pixels[0, : window.shape[0], : window.shape[1]] = window
    boxes, scores, classes = infer(pixels)
    boxes = boxes.clip(0, 600)
    kept = (scores >= THRESHOLDS[classes]) & (boxes[:, 2:] > boxes[:, :2]).all(1)
    return [boxes[kept], scores[kept], classes[kept]]


def sahi(infer: Infer, scene: str) -> int:
    from sahi.models.base import DetectionModel
    from sahi.predict import get_sliced_prediction
    from sahi.prediction import ObjectPrediction

    class Model(DetectionModel):
        def load_model(self) -> None:
            self.model = infer

        def set_device(self, device: str | None = None) -> None:
            self.device = "cpu"  # or it would import torch, which onnxruntime does not need

        def perform_inference(self, image: np.ndarray) -> None:
            self._original_predictions = detect(infer, image)

        def _create_object_prediction_list_from_original_predictions(
            self, shift_amount_list: Any, full_shape_list: Any
        ) -> None:
            shift, shape = (np.reshape(x, 2).tolist() for x in (shift_amount_list, full_shape_list))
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
                    for box, score, kind in zip(
                        *(x.tolist() for x in self._original_predictions), strict=True
                    )
                ]
            ]

    result = get_sliced_prediction(
        scene, Model(), 600, 600, 0.5, 0.5, perform_standard_pred=False, verbose=0
    )
    return len(result.object_prediction_list)


def deepforest(infer: Infer, scene: str) -> int:
    import torch
    from deepforest import main

    class Model(torch.nn.Module):
        def forward(self, images: list[torch.Tensor]) -> list[dict[str, torch.Tensor]]:
            results = (
                detect(infer, (image * 255).round().byte().permute(1, 2, 0).numpy())
                for image in images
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
    print({"sahi": sahi, "deepforest": deepforest}[peer](load(backend), scene))
