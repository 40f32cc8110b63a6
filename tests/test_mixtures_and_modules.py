import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.mixture import GaussianMixture
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from sdn_guard.core.identities import TCP, UDP
from sdn_guard.detectors import GaussianMixtureClassifier, ModularClassifier, clusters, load_model
from sdn_guard.detectors.mixture_model import Mixture
from sdn_guard.detectors.module_search import (
    KERNELS,
    MATRICES,
    SCALINGS,
    Design,
    Examples,
    fit_module,
)
from sdn_guard.errors import UserError
from tests.simulation import HOMES, A, N, Simulation, V
from tests.tables import blobs
from tests.traffic import Traffic

STORED = Path(__file__).parent / "stored"


@parametrize_with_checks(
    [
        GaussianMixtureClassifier(sizes=(1, 2), n_trees=5),
        ModularClassifier(budget=2, max_modules=2, n_jobs=1),
    ]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_a_saved_mixture_has_scikit_learns_density():
    points = np.random.default_rng(0).normal(size=(200, 3)) ** 3
    fitted = GaussianMixture(3, random_state=0).fit(points)
    parts = {
        "weights": fitted.weights_,
        "means": fitted.means_,
        "whitenings": fitted.precisions_cholesky_,
    }
    saved = Mixture(prior=1, **{name: values.tolist() for name, values in parts.items()})
    np.testing.assert_allclose(saved.log_density(points), fitted.score_samples(points))


def test_bic_finds_the_number_of_clumps_and_the_preset_fixes_it():
    data, kinds = blobs(900, kinds=("benign", "syn", "scan", "udp"))
    fitted = GaussianMixtureClassifier(sizes=(1, 3), random_state=0).fit(data, kinds != "benign")
    assert len(fitted.model_.mixtures[1].weights) == 3
    assert fitted.bic_[True][3] < fitted.bic_[True][1]
    assert "noise" not in fitted.model_.features
    paper = GaussianMixtureClassifier(**GaussianMixtureClassifier.PAPER).fit(
        data, kinds != "benign"
    )
    assert [len(mixture.weights) for mixture in paper.model_.mixtures] == [3, 5]


def test_traffic_unlike_any_class_is_novel_and_that_alone_scores_nothing():
    data, kinds = blobs()
    model = GaussianMixtureClassifier(sizes=(1,), random_state=0).fit(data, kinds).to_model()
    rows = pd.DataFrame({"a": [2000, 3000], "b": [10, 3000], "c": 10, "noise": 10})
    verdicts = model.verdicts(rows)
    assert verdicts["prediction"][0] == "syn"
    assert verdicts["prediction"][1] == "benign"
    assert verdicts["novelty"][0] < 1 == verdicts["novelty"][1]
    assert model.attack_scores(rows) == pytest.approx([1, 0])


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_saved_module_has_scikit_learns_margins(kernel):
    points = np.random.default_rng(0).normal(size=(120, 3))
    is_attack = points[:, 0] + points[:, 1] ** 2 > 0.8
    design = Design(matrix=None, scaling="common", kernel=kernel, log2_c=0)
    module = fit_module(design, Examples(points, is_attack, np.ones(120)))
    scaled = (points - points.mean(axis=0)) / (np.ptp(points) / 2)
    svm = SVC(kernel=kernel, gamma=module.gamma, coef0=float(kernel == "poly"))
    scaled *= module.gamma**0.5 if kernel == "linear" else 1
    expected = svm.fit(scaled, is_attack).decision_function(scaled)
    np.testing.assert_allclose(module.margins(points), expected, atol=0.01)


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("attacks_only", [False, True])
def test_every_reduction_separates_plain_attacks(scaling, matrix, attacks_only):
    data, kinds = blobs(90)
    settings = {"scaling": scaling, "matrix": matrix, "attacks_only": attacks_only}
    fitted = ModularClassifier(**settings, budget=0, max_modules=2).fit(data, kinds != "benign")
    assert fitted.score(data, kinds != "benign") == 1


def test_agglomeration_counts_the_clusters_and_fuzzy_ones_overlap():
    draw = np.random.default_rng(0)
    points = np.vstack([draw.normal(size=(3000, 2)) * 0.1 + centre for centre in (0, 5, (0, 9))])
    centres = clusters.first_centres(points, 12, draw)
    assert len(centres) == 3
    points = np.vstack([points, [2.5, 2.5]])
    assert (clusters.k_means(points, centres) > 0).sum(axis=1).max() == 1
    assert (clusters.c_means(points, centres) > 0).sum(axis=1).tolist() == [1] * 9000 + [2]


def test_the_search_keeps_its_budget_and_a_model_sheds_what_is_not_needed():
    data, kinds = blobs(kinds=("benign", "neptune", "satan"))
    services = np.where(kinds == "neptune", "http", "smtp")
    detector = ModularClassifier(
        budget=6, max_modules=2, random_state=0, coefficient=0.9, eigenvalue=0.3
    )
    model = detector.fit(data, kinds != "benign", kinds=kinds, services=services).to_model()
    assert {design["fits"] for design in detector.designs_} == {6}
    assert sorted(model.attack_matrix.tolist()) == [[0, 1], [1, 0]]
    assert model.verdicts(data)["kind"].tolist() == np.where(kinds == "benign", "", kinds).tolist()
    for wanted, kind in (({"categories": ["probe"]}, "satan"), ({"services": ["HTTP"]}, "neptune")):
        adapted = model.adapted(**wanted)
        assert len(adapted.modules) == 1
        assert len(adapted.features) < len(model.features)
        assert adapted.predict(data).tolist() == (kinds == kind).tolist()
    with pytest.raises(UserError, match="no module"):
        model.adapted(["http"], ["probe"])


@pytest.mark.parametrize("detector", [GaussianMixtureClassifier, ModularClassifier])
def test_each_blocks_a_flood_in_the_controller_and_names_its_kind(detector):
    data, kinds = blobs(600)
    data = data[["a", "b"]].set_axis(["unfinished_rate", "refused_rate"], axis=1)
    data[data < 10] = 0
    if detector is ModularClassifier:
        data["tcp_flags"] = np.where(kinds == "syn", 2, np.nan)
        fitted = detector(budget=2, random_state=0).fit(data, kinds != "benign", kinds=kinds)
    else:
        fitted = detector(sizes=(2,), random_state=0).fit(data, kinds)
    simulation = Simulation(fitted.to_model())
    video = Traffic(HOMES[N], N, V, UDP, plain=9000, size=1300)
    simulation.run(1, video, Traffic(HOMES[A], A, V, TCP, requests=2000))
    assert simulation.blocked() == {(HOMES[A], A)}
    (block,) = simulation.guard.blocks.by_serial.values()
    assert block.alert.kind == "syn"
    assert "unfinished_rate" in block.reason


@pytest.mark.parametrize("name", ["gmm", "modular"])
def test_a_version_1_file_opens_and_damage_is_refused_or_harmless(name, tmp_path):
    data, kinds = blobs(30, seed=5)
    text = (STORED / f"model-v1-{name}.json").read_text()
    assert (
        load_model(STORED / f"model-v1-{name}.json").predict(data).tolist()
        == (kinds != "benign").tolist()
    )
    draw, text = random.Random(0), json.dumps(json.loads(text), separators=(",", ":"))
    for _ in range(300):
        at = draw.randrange(len(text))
        (tmp_path / "m.json").write_text(
            text[:at] + draw.choice(["", "9", "-", "],[", ","]) + text[at + 1 :]
        )
        try:
            model = load_model(tmp_path / "m.json")
        except UserError:
            continue
        assert model.predict_proba(np.ones((3, len(model.features)))).sum(axis=1) == pytest.approx(
            1
        )


@pytest.mark.parametrize("detector", [GaussianMixtureClassifier, ModularClassifier])
def test_the_benign_class_is_known_by_its_name_wherever_it_sorts(detector):
    data, kinds = blobs(90)
    labels = np.where(kinds == "benign", "Normal", "Attack")
    verdicts = detector(random_state=0).fit(data, labels).to_model().verdicts(data)
    assert np.mean(verdicts["prediction"] == labels) > 0.97
    assert ((verdicts["attack_score"] > 0.5) == (verdicts["prediction"] == "Attack")).all()
