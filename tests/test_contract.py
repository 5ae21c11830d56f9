"""What every public estimator promises."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import deepshrink
from deepshrink.gmdh.base_models import (
    NaiveBayesClassifier,
    NaiveBayesRegressor,
    SupportVectorClassifier,
    SupportVectorRegressor,
)

PUBLIC = [getattr(deepshrink, name) for name in deepshrink.__all__]
ESTIMATORS = [
    kind() for kind in PUBLIC if isinstance(kind, type) and issubclass(kind, BaseEstimator)
]
MODELS = [estimator for estimator in ESTIMATORS if hasattr(estimator, "predict")]

# Smaller settings for the few models whose defaults would make the checks slow.
QUICK = {
    "AutoClassifier": {"cv": 2, "models": ["linear", "ridge", "kernel", "forest"]},
    "AutoRegressor": {"cv": 2, "models": ["net", "ridge", "kernel", "boosting"]},
    "DeepForestClassifier": {"n_forests": 4, "n_trees": 20},
    "DeepForestRegressor": {"n_forests": 4, "n_trees": 20},
    "PrunedForestClassifier": {"n_estimators": 30},
    "PrunedForestRegressor": {"n_estimators": 30},
    "DNEFClassifier": {"n_layers": 3},
    "GMDHEnsembleClassifier": {
        "cv": 2,
        "estimators": [SupportVectorClassifier(), NaiveBayesClassifier()],
    },
    "GMDHEnsembleRegressor": {
        "cv": 2,
        "estimators": [SupportVectorRegressor(), NaiveBayesRegressor()],
    },
    "GUIDEClassifier": {"cv": 3},
}
RESAMPLING = ("Auto", "BRANN", "DeepForest", "DNEF", "GMDH", "PenalizedNet", "PrunedForest")


def quick(estimator):
    return clone(estimator).set_params(**QUICK.get(type(estimator).__name__, {}))


def waived(estimator):
    if isinstance(estimator, deepshrink.LagWindow):
        reason = "a row's window is the rows before it"
        return {f"check_methods_{kind}_invariance": reason for kind in ("sample_order", "subset")}
    if not type(estimator).__name__.startswith(RESAMPLING):
        return {}
    reason = "rows are resampled or counted, so a weight of 2 is not the same as two rows"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [quick(estimator) for estimator in ESTIMATORS], expected_failed_checks=waived
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [m for m in MODELS if not is_classifier(m)], ids=str)
def test_forward_folds_do_not_carry_an_old_drift_into_the_future(model):
    random = np.random.default_rng(0)
    series = np.minimum(np.arange(300), 200) / 10 + random.normal(size=300) / 2  # it levels off
    windows = np.lib.stride_tricks.sliding_window_view(series, 4)
    X, y, past, future = windows[:, :3], windows[:, 3], slice(-60), slice(-60, None)
    model = clone(model).set_params(cv=deepshrink.Splitter("forward")).fit(X[past], y[past])
    assert np.mean((model.predict(X[future]) - y[future]) ** 2) < 2 * np.mean(np.diff(y) ** 2)


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: type(model).__name__)
def fitted(request):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(90, 12))).add_prefix("gene")
    y = 3 * X["gene4"].to_numpy() + 0.3 * random.normal(size=90)
    model = quick(request.param).set_params(random_state=0)
    if is_classifier(model):
        y = np.array(["low", "mid", "high"])[np.digitize(y, [-1.5, 1.5])]
    return model.fit(X, y, groups=np.arange(90) // 2), X, y


def output(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def test_a_prediction_is_the_same_alone_shuffled_and_reloaded(fitted, tmp_path):
    model, X, _ = fitted
    batch = output(model, X)
    deepshrink.save(model, tmp_path / "model")
    np.testing.assert_allclose(output(model, X.iloc[[7]]), batch[[7]], atol=1e-10)
    np.testing.assert_allclose(output(model, X.iloc[:, ::-1]), batch, atol=1e-10)
    np.testing.assert_array_equal(output(deepshrink.load(tmp_path / "model"), X), batch)


def test_the_planted_feature_is_the_most_important(fitted):
    model, X, _ = fitted
    assert model.feature_importances_.shape == (12,)
    assert X.columns[model.feature_importances_.argmax()] == "gene4"


def test_sparse_input_predicts_as_well_as_dense(fitted):
    model, X, y = fitted
    matrix = sparse.csr_array(X.to_numpy())
    refitted = clone(model).fit(matrix, y, groups=np.arange(90) // 2)
    assert refitted.score(matrix, y) == pytest.approx(model.score(X, y), abs=0.05)


def test_panels_have_words(fitted):
    assert all(panel.title and panel.caption for panel in fitted[0].panels())
