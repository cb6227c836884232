import shutil
from contextlib import closing

import pytest

from penchant.artifacts import open_artifacts
from penchant.store import jobs, versions
from penchant.training.schedule import Schedule
from tests.operations.tools import scrape
from tests.support.inline import InlineSite
from tests.support.server import free_port, wait_for


def largest_array(folder):
    return max(folder.glob("*.npy"), key=lambda file: file.stat().st_size)


def flip_a_bit(folder):
    content = bytearray(largest_array(folder).read_bytes())
    content[-1] ^= 1
    largest_array(folder).write_bytes(content)


DAMAGE = [
    (flip_a_bit, "checksum"),
    (lambda folder: largest_array(folder).write_bytes(largest_array(folder).read_bytes()[:200]), "checksum"),
    (lambda folder: (folder / "manifest.json").write_text(""), "cannot be read"),
    (shutil.rmtree, "No such file"),
]


def test_a_damaged_artifact_is_refused_and_the_last_good_version_serves(trained, trained_site, caplog):
    site, good = trained_site, trained.get("/recommend/horror-fan-0")
    db = site.database()
    for damage, cause in DAMAGE:
        version = trained.train(algorithm="pmf", activate="never")
        artifact = db.peek(versions.locate, version).artifact
        damage(site.settings["data_dir"] / "artifacts" / artifact)
        assert cause in trained.refused(409, "POST", f"/models/{version}/activate")
        assert cause in trained.refused(409, "GET", "/recommend/u", params={"version": version})

        db.write(versions.activate, version, pin=True)  # as if the damage had come after the activation
        assert trained.get("/recommend/horror-fan-0") == good
        [entry] = [entry for entry in caplog.records if artifact in entry.getMessage()]
        assert (entry.levelname, cause in entry.getMessage()) == ("ERROR", True)
        assert scrape(trained.http)("model_refused") == 1
        if damage is not shutil.rmtree:
            trained.post(f"/models/{good['model_version']}/activate")

    replacement = trained.train()  # it stands in for the pinned version, which cannot serve
    wait_for(lambda: trained.get("/recommend/horror-fan-0")["model_version"] == replacement)
    assert trained.get(f"/models/{version}")["pinned"]
    trained.post(f"/models/{replacement}/activate")
    assert scrape(trained.http)("model_refused") == 0
    db.close()


def test_a_lost_artifact_is_due_one_retrain_and_not_an_endless_series(trained, trained_site):
    site = trained_site
    db = site.database()
    shutil.rmtree(site.settings["data_dir"] / "artifacts" / db.read(versions.once_live)[0].artifact)
    schedule = Schedule(db, open_artifacts(site.configured()))
    wait_for(schedule.due)
    trained.train(algorithm="pmf", activate="never")  # it replaces nothing, like a version that the gate refuses
    wait_for(lambda: (last := db.peek(jobs.last_run)).seconds_ago > last.seconds_taken)
    assert not schedule.due()
    db.close()


@pytest.fixture
def elsewhere(trained_site, tmp_path):
    """Another folder, with the same database."""
    url = trained_site.settings["database_url"] or f"sqlite:///{trained_site.settings['data_dir']}/penchant.db"
    with closing(InlineSite(tmp_path / "elsewhere", database_url=url)) as made:
        yield made


def test_a_process_in_another_folder_is_refused_and_the_pin_holds(trained, trained_site, elsewhere):
    trained.post("/models/1/activate")
    folder = trained_site.settings["data_dir"] / "artifacts"
    for command in ["train"], ["recommend", "u"], ["export", "recommendations"]:
        assert str(folder) in elsewhere.run_inline(*command, check=False).stderr
    if trained_site.settings["database_url"]:
        for command in ["worker"], ["serve", "--port", free_port()]:
            assert str(folder) in elsewhere.run(*command, check=False).stderr
    shutil.copytree(folder, elsewhere.settings["data_dir"] / "artifacts")  # no server sees a copy either
    assert str(folder) in elsewhere.run_inline("train", check=False).stderr
    elsewhere.run_inline("train", "--algorithm", "pmf", artifacts_url=str(folder))
    assert [version["pinned"] for version in trained.get("/models")["models"]] == [False, True]


def test_the_store_can_be_moved(trained_site, elsewhere):
    trained_site.serve_inline(worker=False)
    trained_site.close()
    shutil.move(trained_site.settings["data_dir"] / "artifacts", elsewhere.settings["data_dir"] / "artifacts")
    assert "personal" in elsewhere.run_inline("recommend", "horror-fan-0").stdout
    assert elsewhere.serve_inline(worker=False).get("/recommend/u")["model_version"] == 1
    assert str(elsewhere.folder) in trained_site.run_inline("train", check=False).stderr
