"""The manual covers the product, and its examples run."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import typer

from penchant.api.examples import ANSWERS
from penchant.app import ROUTERS, create
from penchant.cli import app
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
    yield site.serve("--demo")
    site.close()


def commands(group, prefix="penchant"):
    for name, command in group.commands.items():
        yield from (
            commands(command, f"{prefix} {name}") if hasattr(command, "commands") else [(f"{prefix} {name}", command)]
        )


def test_every_setting_is_documented():
    assert [name for name in Settings.model_fields if f"`PENCHANT_{name.upper()}`" not in MANUAL] == []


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


@pytest.mark.parametrize("page", ["README.md", "docs/recipes.md"])
def test_the_example_calls_work(demo, page, tmp_path):
    calls = re.findall(r"^curl .+", (ROOT / page).read_text().replace("\\\n", ""), re.MULTILINE)
    assert calls
    for call in calls:
        aimed = call.replace("http://127.0.0.1:8000", demo.url)
        assert aimed != call
        printed = subprocess.check_output(f"{aimed} -sS --fail-with-body --noproxy '*'", shell=True, cwd=tmp_path)
        assert " -o " in call or json.loads(printed).get("items") != [], call
