"""`penchant worker`, which halts before its first call of the function named in the argument, until a line arrives."""

import pkgutil
import sys

from penchant import worker
from penchant.cli import main

owner_name, _, name = sys.argv[1].rpartition(".")
owner = pkgutil.resolve_name(owner_name)
original, work = getattr(owner, name), worker.work


def halting(*arguments, **options):
    setattr(owner, name, original)
    print("halted", flush=True)
    sys.stdin.readline()
    return original(*arguments, **options)


def armed(*arguments):
    """Only now, because the warm-up calls some of the same functions as a job."""
    setattr(owner, name, halting)
    work(*arguments)


worker.work = armed
sys.argv[1] = "worker"
main()
