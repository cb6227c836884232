"""`penchant worker`, which halts before its first call of the function named in the argument, until a line arrives."""

import pkgutil
import sys

from penchant.cli import main

owner_name, _, name = sys.argv[1].rpartition(".")
owner = pkgutil.resolve_name(owner_name)
original = getattr(owner, name)


def halting(*arguments, **options):
    setattr(owner, name, original)
    print("halted", flush=True)
    sys.stdin.readline()
    return original(*arguments, **options)


setattr(owner, name, halting)
sys.argv[1] = "worker"
main()
