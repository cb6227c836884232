import stat

import psycopg
import pytest
from sqlalchemy import text

from tests.support.server import free_port

PASSWORD = "hunter2"


def test_several_processes_may_migrate_at_once_and_a_newer_database_is_refused(site):
    migrations = [site.spawn("migrate") for _ in range(3)]
    assert [migration.popen.wait() for migration in migrations] == [0] * 3, [one.log for one in migrations]
    db = site.database()
    assert db.peek(lambda conn: conn.scalar(text("SELECT count(*) FROM state"))) == 1
    db.write(lambda conn: conn.execute(text("UPDATE alembic_version SET version_num = '9999'")))
    db.close()
    for command in ["serve", "--port", free_port()], ["worker"]:
        done = site.run(*command, check=False)
        assert (done.returncode, "newer than this program" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://me:hunter2@127.0.0.1:{port}/name", "refused"),
        ("postgresql://me:hunter2@127.0.0.1:{port}/name?colour=red", "colour"),
        ("postgresql://me:x@hunter2?y@127.0.0.1:{port}/name", "%40"),
        ("postgresql://me:hunter2/name", "not a URL"),
        ("mysql://me:hunter2@127.0.0.1:{port}/name", "PostgreSQL"),
    ],
)
def test_a_bad_database_url_is_explained_without_its_password(sqlite_site, url, cause):
    done = sqlite_site.run_inline("keys", "list", check=False, database_url=url.format(port=free_port()))
    assert (done.returncode, cause in done.stderr, PASSWORD in done.stderr) == (1, True, False), done.stderr


def test_a_role_without_rights_is_explained(cluster, sqlite_site):
    url = cluster.new_database()
    with psycopg.connect(url, autocommit=True) as conn:
        conn.execute("CREATE ROLE powerless LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    done = sqlite_site.run_inline("migrate", check=False, database_url=url.replace("penchant:", "powerless:"))
    assert "permission denied" in done.stderr


def test_a_file_that_is_no_database_is_explained_and_left_alone(sqlite_site):
    file = sqlite_site.settings["data_dir"] / "penchant.db"
    file.parent.mkdir()
    file.write_text("user,item,rating\n" * 100)
    assert "not a database" in sqlite_site.run_inline("migrate", check=False).stderr
    assert file.read_text() == "user,item,rating\n" * 100


def test_the_data_folder_is_private(site):
    server = site.serve()
    server.rate("ada", "alien", 5)
    server.train()
    folder = site.settings["data_dir"]
    assert list(folder.glob("artifacts/*/*.npy"))
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [folder, *folder.rglob("*")]} == {0}
