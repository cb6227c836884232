"""Peak memory. The resident size comes from /proc, because what `wait4` reports starts at this process's own."""

import pickle
import re
import time
from pathlib import Path

from penchant.training.actor import ROOT, PartitionActor
from tests.support.server import Process

_kept = [0]


def peak_bytes(pid: int) -> int:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def peak_until_exit(process: Process) -> int:
    peak = 0
    while process.popen.poll() is None:
        peak = max(peak, peak_bytes(process.popen.pid))
        time.sleep(0.1)
    if process.popen.returncode:
        raise SystemExit(process.log)
    return peak


def watch_actors() -> None:
    """On a Dask worker: weighs the arrays that the actor holds whenever it is given another value to keep."""
    call = PartitionActor.call

    def weighing(actor: PartitionActor, *message: object) -> object:
        before, result = set(actor._values), call(actor, *message)
        if actor._values.keys() - before:
            buffers: list[pickle.PickleBuffer] = []
            values = [value for name, value in actor._values.items() if name != ROOT]
            pickle.dumps(values, 5, buffer_callback=buffers.append)
            _kept.append(sum(buffer.raw().nbytes for buffer in buffers))
        return result

    PartitionActor.call = weighing


def most_kept() -> int:
    return max(_kept)
