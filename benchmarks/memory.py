"""Peak resident memory, from /proc. The peak that `wait4` reports would start at this process's own."""

import re
import time
from pathlib import Path

from tests.support.server import Process


def peak_bytes(process: Process) -> int:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.popen.pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def peak_until_exit(process: Process) -> int:
    peak = 0
    while process.popen.poll() is None:
        peak = max(peak, peak_bytes(process))
        time.sleep(0.1)
    if process.popen.returncode:
        raise SystemExit(process.log)
    return peak
