"""The manual covers the product, and its examples run."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import typer

from penchant.app import ROUTERS, create
from penchant.cli import app
from penchant.http.examples import ANSWERS
from penchant.settings import Settings
from tests.support.server import Site

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


@pytest.fixture(scope="module")
def document():
    return create().openapi()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("demo"))
    server = site.serve("--demo")
    yield server
    server.process.stop()  # in good order, so that it deletes its data
    site.close()


def commands(group, prefix="penchant"):
    for name, command in group.commands.items():
        yield from (
            commands(command, f"{prefix} {name}") if hasattr(command, "commands") else [(f"{prefix} {name}", command)]
        )


def test_every_setting_is_documented():
    documented = re.findall(r"`PENCHANT_(\w+)`", (ROOT / "docs" / "settings.md").read_text())
    assert set(documented) == set(map(str.upper, Settings.model_fields))


def test_every_command_and_option_is_documented():
    for name, command in commands(typer.main.get_command(app)):
        assert f"`{name}" in MANUAL
        for option in command.params:
            if option.param_type_name == "option" and not option.hidden:
                assert any(f"`{spelling}" in MANUAL for spelling in option.opts), f"{name} {option.opts}"


def test_every_route_is_documented_and_has_a_summary_and_a_valid_example(document):
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            assert f"`{method.upper()} {path}" in MANUAL
            assert 5 < len(operation["summary"]) < 100
            answer = next(iter(operation["responses"].values()))
            assert any("example" in body for body in answer["content"].values())
    models = {route.response_model for router in ROUTERS for route in router.routes if route.include_in_schema}
    for model in models - {None}:
        model.model_validate(ANSWERS[model.__name__], extra="forbid")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def run_calls(page, server, folder):
    """What the curl commands in the page's shell blocks print."""
    blocks = re.findall(r"```sh\n(.+?)```", (ROOT / page).read_text(), re.DOTALL)
    script = "".join(block for block in blocks if "curl " in block).replace("http://127.0.0.1:8000", server.url)
    assert set(re.findall(r"https?://[^/]+", script)) == {server.url}
    strict = "curl() { command curl \"$@\" -sS --fail-with-body --noproxy '*' && echo; }\n"
    printed = subprocess.check_output(["bash", "-eo", "pipefail", "-c", strict + script], cwd=folder)
    return [json.loads(line) for line in printed.splitlines() if line]


def block(page, language, holding=""):
    blocks = re.findall(rf"```{language}\n(.+?)```", (ROOT / page).read_text(), re.DOTALL)
    return next(text for text in blocks if holding in text)


def test_the_readmes_call_gets_the_answer_that_it_shows(demo, tmp_path):
    *_, answer = run_calls("README.md", demo, tmp_path)
    shown = json.loads(block("README.md", "json"))
    [entry], [shown_entry] = answer["items"], shown["items"]
    assert (answer.keys(), entry.keys()) == (shown.keys(), shown_entry.keys())
    assert entry["source"] == shown_entry["source"]
    assert [reason["title"] for reason in entry["because"]] == [reason["title"] for reason in shown_entry["because"]]


def test_the_readmes_imports_work(sqlite_site):
    (folder := sqlite_site.folder / "ml-latest-small").mkdir()
    (folder / "ratings.csv").write_text("userId,movieId,rating,timestamp\n1,7,0.5,1000000000\n")
    (folder / "movies.csv").write_text("movieId,title,genres\n7,The Brave Otter (1999),Children|Comedy\n")
    for command in re.findall(r"^penchant (import [^#]+)", block("README.md", "sh", "import"), re.MULTILINE):
        sqlite_site.run_inline(*command.split())
    assert "The Brave Otter" in sqlite_site.run_inline("recommend", "2").stdout


@pytest.mark.parametrize("page", ["docs/recipes.md", "docs/content.md", "docs/experiments.md"])
def test_the_recipes_work(demo, tmp_path, page):
    answers = run_calls(page, demo, tmp_path)
    lists = [one["items"] for answer in answers for one in answer.get("rows", [answer]) if "items" in one]
    assert lists
    assert all(lists)


def test_the_call_for_a_token_works(demo, tmp_path):
    assert run_calls("docs/browsers.md", demo, tmp_path)[0]["user"] == "ada"


def test_the_clients_example_works(demo, capsys):
    example = block("docs/client.md", "python")
    aimed = example.replace("http://127.0.0.1:8000", demo.url)
    assert aimed != example
    exec(aimed)
    assert len(capsys.readouterr().out.splitlines()) == 5
