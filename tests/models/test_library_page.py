"""The example in the library's documentation."""

import re
from pathlib import Path


def test_the_example_runs_and_recommends_the_liked_genre(tmp_path, monkeypatch):
    (example,) = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/library.md").read_text(), re.S)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example, names)
    model, mine = names["model"], names["mine"]
    assert all(
        int(found.item.removeprefix("film-")) % 2 == 0 for found in model.recommend(mine, 3, exclude=["just-out"])
    )
    assert model.predict(mine, ["just-out"])[0].rating > 3.5
