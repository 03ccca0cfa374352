"""Runs `mrff-geo` as a process of its own, with progress and cancelling."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import tempfile
import threading
from typing import Any

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsProcessingException, QgsProcessingFeedback

SETTING = "MRFF_GEO_PROGRAM"
_PARTIAL = 3
# These point at QGIS's own Python, GDAL and PROJ, which are other versions than ours.
_QGIS_OWN = re.compile(
    r"PYTHON.*|PROJ_(LIB|DATA)|GDAL_(DATA|DRIVER_PATH)|GEOTIFF_CSV|QT_.*|(DY)?LD_LIBRARY_PATH"
)


def _program() -> str:
    program = shutil.which(ProcessingConfig.getSetting(SETTING) or "mrff-geo")
    if program is None:
        raise QgsProcessingException(
            "The mrff-geo program was not found; install it, and give its path under "
            "Settings > Options > Processing > Providers > mrff-geo."
        )
    return program


def run(arguments: list[str], feedback: QgsProcessingFeedback) -> dict[str, Any] | None:
    """The command's figures, or None if the user cancelled it."""
    environment = {k: v for k, v in os.environ.items() if not _QGIS_OWN.fullmatch(k.upper())}
    with tempfile.TemporaryFile() as figures:
        process = subprocess.Popen(
            [_program(), arguments[0], "--json", *arguments[1:]],
            stdin=subprocess.DEVNULL,
            stdout=figures,
            stderr=subprocess.PIPE,
            env={**environment, "PYTHONUTF8": "1"},
            encoding="utf-8",
            errors="replace",
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        threading.Thread(target=_stop_when_cancelled, args=(process, feedback), daemon=True).start()
        last = "mrff-geo stopped with no message."
        with process:
            for line in filter(None, map(str.strip, process.stderr)):
                if progress := re.match(r"(\d+)%\|", line):
                    feedback.setProgress(int(progress[1]))
                else:
                    feedback.pushInfo(last := line)
        if feedback.isCanceled():
            return None
        if process.returncode not in (0, _PARTIAL):
            raise QgsProcessingException(last.removeprefix("Error: "))
        if process.returncode == _PARTIAL:
            feedback.reportError("Some scenes failed, so the result is partial.")
        feedback.setProgress(100)
        figures.seek(0)
        return json.load(figures)


def _stop_when_cancelled(process: subprocess.Popen, feedback: QgsProcessingFeedback) -> None:
    while not feedback.isCanceled():
        try:
            process.wait(0.2)
            return
        except subprocess.TimeoutExpired:
            pass
    process.terminate()  # which lets training save its model, except on Windows
