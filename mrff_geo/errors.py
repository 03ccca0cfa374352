"""Errors that a user can mend. All derive from `MrffGeoError`."""

from mrff_geo_models.errors import ModelError, MrffGeoError, TrainingError

__all__ = [
    "DeviceError",
    "LabelError",
    "ModelError",
    "MrffGeoError",
    "OptionError",
    "OutputError",
    "SceneError",
    "TrainingError",
    "VectorError",
]


class OptionError(MrffGeoError):
    """An option is wrong, or one is needed for this input."""


class SceneError(MrffGeoError):
    """A scene cannot be read or used."""


class VectorError(MrffGeoError):
    """A vector file cannot be read or used."""


class LabelError(MrffGeoError):
    """Labels cannot be read, or do not fit the imagery."""


class OutputError(MrffGeoError):
    """The result cannot be written where it was asked for."""


class DeviceError(MrffGeoError):
    """The GPU, the cluster or the package that the work needs is not there."""
