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
    """The cause may name hosts and files, so it is a note, which the log and the commands show and answers do not."""

    status = 503

    def __init__(self, message: str, cause: object = None) -> None:
        super().__init__(message)
        if cause:
            self.add_note(str(cause).partition("\n")[0])


class ClusterFault(PenchantError):
    """The Dask cluster failed a training run, which may well succeed if it is tried again."""
