"""The manual agrees with the code."""

import re
from pathlib import Path

from sdn_guard.datasets.meanings import MEANINGS
from sdn_guard.detectors import load_model
from sdn_guard.evaluation.explanation import outline
from sdn_guard.lab.scenario import load_scenario
from sdn_guard.settings import SECTION, SHIPPED_MODEL, Settings, parse_settings, read_sections
from tests.tables import ahuja_like
from traffic_gen.stream import ATTACKS, BENIGN

DOCS = Path(__file__).parents[1] / "docs"


def page(name):
    return (DOCS / name).read_text()


def example(name, language):
    return re.search(f"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


def test_every_setting_column_and_kind_is_documented():
    assert all(page("controller.md").count(f"\n| `{key}` ") == 1 for key in Settings.model_fields)
    assert all(f"| `{name}` | {text} |" in page("datasets.md") for name, text in MEANINGS.items())
    assert all(f"`{kind}`" in page("lab.md") for kind in ATTACKS | BENIGN)


def test_the_example_scenario_is_valid(tmp_path):
    (tmp_path / "example.toml").write_text(example("lab.md", "toml"))
    assert len(load_scenario(str(tmp_path / "example.toml")).plan(0)) == 3


def test_the_model_card_shows_the_shipped_tree():
    assert "\n".join(outline(load_model(SHIPPED_MODEL))) in page("model.md")


def test_the_example_settings_are_valid(tmp_path):
    (tmp_path / "example.conf").write_text(example("controller.md", "ini"))
    assert parse_settings(read_sections([tmp_path / "example.conf"])[SECTION]).mode == "approve"


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ahuja_like().to_csv("dataset_sdn.csv", index=False)
    names = {}
    exec(example("evaluation.md", "python"), names)
    assert names["verdicts"].tolist() == names["table"].labels.tolist()


def test_every_link_leads_to_a_page_and_a_heading():
    for source in (*DOCS.glob("*.md"), DOCS.parent / "README.md"):
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", source.read_text()):
            target = source.parent / path if path else source
            assert target.exists(), (source.name, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert not anchor or anchor in slugs, (source.name, anchor)
