import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

from sdn_guard.cli.main import main
from sdn_guard.core.features.columns import FEATURES
from sdn_guard.datasets.reader import read_table
from sdn_guard.detectors.model_file import load_live_model, load_model
from sdn_guard.errors import UserError
from sdn_guard.evaluation.training import train
from sdn_guard.settings import SHIPPED_MODEL

TEXT = SHIPPED_MODEL.read_text()


def load(tmp_path, content):
    path = tmp_path / "model.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_live_model(path)


def changed(**fields):
    return json.dumps(json.loads(TEXT) | fields)


def with_root(**fields):
    root, *rest = json.loads(TEXT)["tree"]
    return changed(tree=[root | fields, *rest])


def test_the_shipped_model_is_small(tmp_path):
    model = load(tmp_path, TEXT)
    assert len(model.features) <= 12
    assert 2 <= model.leaf_count <= 32
    assert set(model.training["offered_features"]) <= set(FEATURES)
    assert model.training["rows"] == sum(getattr(node, "rows", 0) for node in model.tree)


def test_a_version_1_file_still_opens():
    model = load_model(Path(__file__).parent / "stored" / "model-v1.json")
    assert model.predict([[10.0], [900.0], [np.nan]]).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT[:200], "damaged or is not JSON"),
        ("", "damaged or is not JSON"),
        ("[" * 100_000, "damaged or is not JSON"),
        (pickle.dumps({}), "damaged or is not JSON"),
        ("[]", "not an sdn_guard model"),
        (changed(version=99), "upgrade sdn_guard"),
        (changed(version="one"), "version"),
        (changed(tree=[]), "do not form one tree"),
        (with_root(left=0), "points back"),
        (with_root(right=999), "do not form one tree"),
        (with_root(feature=99), "feature that the model does not name"),
        (with_root(threshold=float("nan")), "finite"),
        (changed(features=["Flow IAT", *json.loads(TEXT)["features"][1:]]), "compute: Flow IAT"),
        (changed(feature_set=None), "not trained on the controller's feature set"),
        (changed(classes=["bad", "good"]), "classes"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_an_unfit_model_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        load(tmp_path, content)


def test_random_damage_is_refused_or_harmless(tmp_path):
    draw, compact = random.Random(0), changed(training={})
    for _ in range(400):
        at = draw.randrange(len(compact))
        try:
            model = load(tmp_path, compact[:at] + draw.choice('0179-"[}e') + compact[at + 1 :])
        except UserError:
            continue
        rows = np.random.default_rng(at).uniform(0, 5000, (50, len(model.features)))
        assert model.predict_proba(rows).sum(axis=1) == pytest.approx(1)


def test_rows_and_models_of_the_first_feature_set_still_open_but_do_not_run_live(tmp_path, capsys):
    stored = Path(__file__).parent / "stored"
    model, rows = str(stored / "model-v1.json"), str(stored / "rows-sdn_guard-1.csv")
    main(["evaluate", rows, "--model", model, "--json"])
    assert json.loads(capsys.readouterr().out)["data"]["format"] == "sdn_guard/1"
    main(["predict", model, rows, "-o", str(tmp_path / "said.csv")])
    assert len((tmp_path / "said.csv").read_text().splitlines()) > len(read_table(rows))
    main(["explain", model])
    assert "pktrate > 500 packets/s" in capsys.readouterr().out
    assert train(read_table(rows)).feature_set == "sdn_guard/1"
    with pytest.raises(UserError, match="record again with `sdn-guard dataset generate`"):
        load_live_model(Path(model))
