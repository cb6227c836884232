"""The log, on standard error."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("penchant")


def configure() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)


@contextmanager
def compiling() -> Iterator[None]:
    """Explains the wait when kernels take longer than they do from Numba's cache."""
    notice = threading.Timer(3, log.info, ["compiling the numeric kernels; only the first start takes this long"])
    notice.start()
    try:
        yield
    finally:
        notice.cancel()
