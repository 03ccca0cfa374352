"""Run in a venv that has Ultralytics: exports random networks, and saves its predictions."""

import json
import os
import sys
from pathlib import Path

folder = Path(sys.argv[1])
os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(folder)}

import torch  # noqa: E402
import ultralytics  # noqa: E402
from ultralytics.data.augment import LetterBox  # noqa: E402

ultralytics.settings.update(sync=False)
torch.manual_seed(0)
image = ultralytics.utils.patches.imread(str(folder / "window.png"))
boxed = LetterBox(320)(image=image)
pixels = torch.from_numpy(boxed[..., ::-1].copy()).permute(2, 0, 1)[None] / 255
predictions = {}
for name, task in (("yolov8n", "detect"), ("yolov8n-obb", "obb")):
    model = ultralytics.YOLO(f"{name}.yaml", task=task)
    with torch.no_grad():
        # As initialised, every cell gives one score and one box. Liven it up.
        for layer in model.model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum, layer.eps = 1.0, 1e-3
                layer.bias.fill_(1.0)  # nearly linear, or rounding errors grow at each layer
        model.model.train()(pixels.float())
        for scores, boxes in zip(model.model.model[-1].cv3, model.model.model[-1].cv2, strict=True):
            scores[-1].bias.fill_(-4)
            boxes[-1].bias.copy_(-0.8 * torch.arange(16.0).repeat(4))
    torch.save({"model": model.model.eval(), "train_args": {"task": task}}, folder / f"{name}.pt")
    model = ultralytics.YOLO(folder / f"{name}.pt")
    exported = model.export(format="onnx", imgsz=320, simplify=False)
    every = ultralytics.YOLO(exported, task=task).predict(image, conf=0.01, verbose=False)[0]
    every = every.obb if task == "obb" else every.boxes
    level = float(every.conf[11:13].mean())
    kept = every[every.conf > level]
    predictions[name] = {
        "confidence": level,
        "corners": (kept.xyxyxyxy if task == "obb" else kept.xyxy).tolist(),
        "classes": [model.names[int(number)] for number in kept.cls],
    }
(folder / "predictions.json").write_text(json.dumps(predictions))
