"""The library's errors. Their messages are written for the user."""


class ModelError(Exception):
    """No model could be fitted."""


class ArtifactError(ModelError):
    """A saved model is missing, damaged or of another format."""
