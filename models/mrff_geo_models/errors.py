"""The root of every error that a user can cause, and the errors about models."""


class MrffGeoError(Exception):
    """A mistake that the user can mend. The message gives the cause and the remedy."""


class ModelError(MrffGeoError):
    """A model is missing, damaged, or cannot do what was asked."""


class TrainingError(MrffGeoError):
    """Training cannot start or cannot go on."""
