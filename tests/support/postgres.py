"""A throwaway PostgreSQL cluster on 127.0.0.1."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.server import free_port

PASSWORD = "test-cluster-secret"


def find_programs():
    """The folder that holds initdb, or None."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = installed[-1] if installed else shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


class Cluster:
    def __init__(self, programs, options=""):
        self.programs, self.port, self._options = programs, free_port(), options
        self.folder = Path(tempfile.mkdtemp(prefix="penchant-postgres-"))
        self._numbers = itertools.count()
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--username=penchant", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        self.start()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' {self._options}"
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log", "--options", options)

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def destroy(self):
        self.stop("immediate")
        shutil.rmtree(self.folder)

    def url(self, database):
        return f"postgresql://penchant:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, copy_of=None):
        """Its URL. `copy_of` is the URL of a database to which nobody is connected."""
        template = copy_of.rpartition("/")[2] if copy_of else "template1"
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as conn:
            conn.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
