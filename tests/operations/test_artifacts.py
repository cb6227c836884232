import shutil

from penchant.artifacts import open_artifacts
from penchant.store import jobs, versions
from penchant.training.schedule import Schedule
from tests.operations.tools import scrape
from tests.support.server import wait_for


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

    replacement = trained.train()  # a pin on a version that cannot serve does not hold
    wait_for(lambda: trained.get("/recommend/horror-fan-0")["model_version"] == replacement)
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
