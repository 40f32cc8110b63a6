"""The manual agrees with the code."""

import re
from pathlib import Path

from sdn_guard.datasets.meanings import MEANINGS
from sdn_guard.detectors import load_model
from sdn_guard.evaluation.explanation import outline
from sdn_guard.lab.scenario import load_scenario
from sdn_guard.settings import SHIPPED_MODEL, Settings
from traffic_gen.stream import ATTACKS, BENIGN

DOCS = Path(__file__).parents[1] / "docs"


def page(name):
    return (DOCS / name).read_text()


def example(name, language):
    return re.search(f"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


def test_every_setting_column_and_kind_is_documented():
    assert all(f"| `{key}` |" in page("controller.md") for key in Settings.model_fields)
    assert all(f"| `{name}` | {text} |" in page("datasets.md") for name, text in MEANINGS.items())
    assert all(f"`{kind}`" in page("lab.md") for kind in ATTACKS | BENIGN)


def test_the_example_scenario_is_valid(tmp_path):
    (tmp_path / "example.toml").write_text(example("lab.md", "toml"))
    assert len(load_scenario(str(tmp_path / "example.toml")).plan(0)) == 3


def test_the_model_card_shows_the_shipped_tree():
    assert "\n".join(outline(load_model(SHIPPED_MODEL))) in page("model.md")
