"""Find objects in large satellite and aerial scenes.

Each function is imported when it is first used, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import MrffGeoError

if TYPE_CHECKING:
    from .detection import detect
    from .evaluation.run import evaluate
    from .information import info
    from .model import custom_model
    from .reporting.run import report
    from .surveys.run import estimate_survey, survey
    from .training.run import train

__version__ = "0.8.2"
__all__ = [
    "MrffGeoError",
    "custom_model",
    "detect",
    "estimate_survey",
    "evaluate",
    "info",
    "report",
    "survey",
    "train",
]

_HOMES = {
    "custom_model": "model",
    "detect": "detection",
    "estimate_survey": "surveys.run",
    "evaluate": "evaluation.run",
    "info": "information",
    "report": "reporting.run",
    "survey": "surveys.run",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mrff_geo' has no attribute '{name}'")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
