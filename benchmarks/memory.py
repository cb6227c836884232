"""Peak memory. The resident size comes from /proc, because what `wait4` reports starts at this process's own."""

import re
import time
from pathlib import Path

from tests.support.server import Process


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
