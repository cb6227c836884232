import json
import subprocess
import sys

from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from penchant.store.tables import metadata
from tests.support.server import wait_for


def test_migrations_equal_the_schema(site):
    site.run_inline("migrate")
    with site.database().connect() as conn:
        assert compare_metadata(MigrationContext.configure(conn), metadata) == []


def test_commands_agree_with_the_routes(trained, trained_site):
    run = trained_site.run_inline
    assert json.loads(run("recommend", "drama-fan-2", "--json").stdout) == trained.get("/recommend/drama-fan-2")
    assert "Drama " in run("recommend", "drama-fan-2", "--explain", "--where", "year>2000").stdout
    version = trained.get("/stats")["model_version"]
    run("models", "activate", version)
    assert "pinned" in run("models", "list").stdout
    run("models", "unpin")
    assert json.loads(run("models", "list", "--json").stdout) == trained.get("/models")
    assert not trained.get(f"/models/{version}")["pinned"]


def test_mistakes_get_a_message_and_create_nothing(sqlite_site):
    for arguments, settings, cause in [
        (["models", "list"], {}, "there is no database"),
        (["recommend", "u", "-n", "0"], {}, "n: Input should be greater"),
        (["serve", "--host", "0.0.0.0"], {}, "PENCHANT_ADMIN_KEY"),
        (["serve"], {"train_effort": "huge"}, "PENCHANT_TRAIN_EFFORT"),
    ]:
        run = sqlite_site.run if arguments[0] == "serve" else sqlite_site.run_inline
        done = run(*arguments, check=False, **settings)
        assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    assert not sqlite_site.settings["data_dir"].exists()


def test_help_loads_nothing_heavy():
    probe = "import sys, penchant.cli; print({'numba', 'numpy', 'sqlalchemy', 'fastapi'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"


def test_the_demos_printed_calls_work_and_it_leaves_real_data_alone(sqlite_site):
    server = sqlite_site.serve("--demo", "--no-worker")
    wait_for(lambda: "Ctrl-C" in server.process.log)
    calls = [line.strip() for line in server.process.log.splitlines() if line.startswith("  curl")]
    answers = [json.loads(subprocess.check_output(f"{call} -sS --fail --noproxy '*'", shell=True)) for call in calls]
    assert answers[0]["items"][0]["because"]
    assert {entry["source"] for entry in answers[2]["items"]} == {"personal"}
    assert not sqlite_site.settings["data_dir"].exists()
