"""Machines and installations unlike the developers' own."""

import platform
import re
import shutil
import sqlite3
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import penchant_models
from tests.operations.tools import ROOT


def python(code, *before, **options):
    return subprocess.run(
        [*before, sys.executable, "-c", code], capture_output=True, text=True, check=True, **options
    ).stdout


def test_an_old_sqlite_is_refused_at_once(sqlite_site, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    assert "needs 3.35 or later" in sqlite_site.run_inline("migrate", check=False).stderr


@pytest.mark.parametrize("library", ["fastapi", "numba", "polars", "uvicorn"])
def test_a_library_whose_unstable_parts_are_used_has_an_upper_bound(library):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert "<" in next(entry for entry in declared if entry.startswith(library))


def test_make_demo_is_not_held_to_the_pins(tmp_path):
    for name in "Makefile", "pyproject.toml", "constraints.txt":
        shutil.copy(ROOT / name, tmp_path)
    [install] = re.findall(".*pip install.*", subprocess.check_output(["make", "-n", "demo"], cwd=tmp_path, text=True))
    assert ("--constraint" in install, "--prefer-binary" in install) == (False, True)


def test_threads_follow_a_containers_quota(tmp_path):
    """Making a real cgroup needs privileges, so the kernel's file is replaced by one that allows one core."""
    (quota := tmp_path / "cpu.max").write_text("100000 100000\n")
    code = f"""
import builtins, os, threading, time
from penchant_models.parallel import shards
real_open, real_exists, name = open, os.path.exists, "/sys/fs/cgroup/cpu.max"
builtins.open = lambda path, *more, **options: real_open("{quota}" if path == name else path, *more, **options)
os.path.exists = lambda path: path == name or real_exists(path)
os.cpu_count, os.sched_getaffinity = lambda: 8, lambda _: set(range(8))
print(len(set(shards.run(lambda _: time.sleep(0.01) or threading.get_ident(), range(16)))))
"""
    assert python(code) == "1\n"


def test_an_edit_of_a_called_kernel_reaches_its_cached_callers(tmp_path):
    kernels = shutil.copytree(
        Path(penchant_models.__file__).parent / "kernels", tmp_path / "kernels", ignore=lambda *_: ["__pycache__"]
    )
    (kernels / "outer.py").write_text(
        "from kernels.jit import kernel\nfrom kernels.inner import f\ng = kernel(lambda: f())\n"
    )
    for value in 1, 22:
        (kernels / "inner.py").write_text(f"from kernels.jit import inline\nf = inline(lambda: {value})\n")
        assert python("from kernels.outer import g; print(g())", cwd=tmp_path) == f"{value}\n"


@pytest.mark.drill
def test_files_are_read_on_a_processor_without_avx(sqlite_site):
    if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"):
        pytest.skip("this needs qemu-user on x86-64")
    code = (
        "from penchant.files.formats import grid; print(grid.block_of(grid.pl.Series(['a,b']).str.split(',')).height)"
    )
    assert python(code, "qemu-x86_64", "-cpu", "Nehalem", cwd=sqlite_site.folder) == "1\n"
