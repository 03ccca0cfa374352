"""onnxruntime, with its telemetry off. Import it from here and nowhere else."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads

import onnxruntime

onnxruntime.disable_telemetry_events()


def session(model: bytes) -> onnxruntime.InferenceSession:
    """A session that runs each inference on its caller's thread, and that threads may share."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # A memory pattern holds a buffer for each size of input, and gains nothing.
    options.enable_mem_pattern = False
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
