"""The errors that a user can cause or must hear about. The API and the commands each report them in one place."""


class PenchantError(Exception):
    status = 500


class Unauthorized(PenchantError):
    status = 401


class Forbidden(PenchantError):
    status = 403


class NotFound(PenchantError):
    status = 404


class Conflict(PenchantError):
    status = 409


class TooLarge(PenchantError):
    status = 413


class UnsupportedType(PenchantError):
    status = 415


class Invalid(PenchantError):
    status = 422


class Busy(PenchantError):
    status = 429


class Unavailable(PenchantError):
    status = 503


class ClusterFault(PenchantError):
    """The Dask cluster failed a training run, which may well succeed if it is tried again."""
