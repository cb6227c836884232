import shutil

from penchant.store import versions
from tests.operations.tools import entries, scrape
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


def test_a_damaged_artifact_is_refused_and_the_last_good_version_serves(trained, shared):
    site, good = shared[0], trained.get("/recommend/horror-fan-0")
    db = site.database()
    for damage, cause in DAMAGE:
        version = trained.train(algorithm="pmf", activate="never")
        artifact = db.peek(versions.locate, version).artifact
        damage(site.settings["data_dir"] / "artifacts" / artifact)
        assert cause in trained.refused(409, "POST", f"/models/{version}/activate")
        assert cause in trained.refused(409, "GET", "/recommend/u", params={"version": version})

        db.write(versions.activate, version, pin=True)  # as if the damage had come after the activation
        assert trained.get("/recommend/horror-fan-0") == good
        [entry] = [entry for entry in entries(trained.process) if artifact in entry["message"]]
        assert (entry["level"], cause in entry["message"]) == ("error", True)
        assert scrape(trained.http)("model_refused") == 1
        if damage is not shutil.rmtree:
            trained.post(f"/models/{good['model_version']}/activate")

    replacement = trained.train()  # a pin on a version that cannot serve does not hold
    wait_for(lambda: trained.get("/recommend/horror-fan-0")["model_version"] == replacement)
    assert scrape(trained.http)("model_refused") == 0
    db.close()
