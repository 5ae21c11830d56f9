import numpy as np
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC, SVR

from deepshrink import InputError, Splitter, load, save
from deepshrink.gmdh import base_models
from deepshrink.gmdh.ensemble import GMDHEnsembleClassifier, GMDHEnsembleRegressor
from deepshrink.linear import ElasticNetClassifier, ElasticNetRegressor

TABLES = ["breastcancer", "ionosphere", "sonar"]


class StoredProbabilities(ClassifierMixin, BaseEstimator):
    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, self.column], X[:, self.column]])


def combine(stored, **settings):
    X, y = stored["base_prob"], stored["y"]
    estimators = [(name, StoredProbabilities(k)) for k, name in enumerate(stored["classifiers"])]
    model = GMDHEnsembleClassifier(estimators=estimators, cross_fit=False, **settings)
    return model.fit(X["train"], y["train"], X_val=X["valid"], y_val=y["valid"])


def table(n_rows, n_columns=4):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_columns))
    return X, X[:, 0] + X[:, 1] + random.normal(size=n_rows)


@pytest.mark.parametrize("name", TABLES)
def test_the_combiner_is_gmdh2s(reference, name):
    stored = reference(f"gmdh/{name}_dce")
    model, expected = combine(stored), stored["MSE"]
    assert model.assembled_ == expected["assembled"]
    assert model.layers_["layer"].tolist() == list(range(expected["n_layers"] + 1))
    assert model.layers_["neurons"].tolist() == expected["neurons"]
    assert model.layers_["survivors"].tolist() == expected["selected_neurons"]
    np.testing.assert_allclose(model.layers_["error"], expected["min_ec"], rtol=0, atol=1e-10)
    np.testing.assert_allclose(model.base_models_["error"], expected["base_valid_mse"])
    predicted = model.predict_proba(stored["base_prob"]["test"])[:, 1]
    np.testing.assert_allclose(predicted, expected["test_prob"], rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", TABLES)
def test_an_absolute_error_is_compared_with_an_absolute_error(reference, name):
    """GMDH2 holds layer 1's MAE against layer 0's MSE, and so never assembles."""
    stored = reference(f"gmdh/{name}_dce")
    valid, y = np.array(stored["base_prob"]["valid"]), np.array(stored["y"]["valid"])
    base, first = (
        np.abs(valid.T - y).mean(axis=1).min(),
        stored["MAE"]["min_ec_incl_discarded_layer"][1],
    )
    errors = combine(stored, criterion="mae", max_layers=1).layers_["error"]
    np.testing.assert_allclose(errors, [base, first] if first < base else [base])


def test_cross_fitting_is_not_fooled_by_a_model_that_memorises():
    X, y = table(600)
    models = {"memory": KNeighborsRegressor(1), "line": LinearRegression()}
    model = GMDHEnsembleRegressor(estimators=models).fit(X[:300], y[:300])
    assert model.base_models_.set_index("model")["share"]["line"] > 0.8
    assert model.score(X[300:], y[300:]) > 0.55
    assert set(model.feature_importances_.argsort()[-2:]) == {0, 1}


def test_equally_good_models_are_averaged_and_a_useless_one_is_dropped():
    random = np.random.default_rng(0)
    chance = random.uniform(0.2, 0.8, 200)
    X = np.column_stack([*(chance + random.uniform(-0.2, 0.2, (3, 200))), random.random(200) > 0.5])
    models = {name: StoredProbabilities(k) for k, name in enumerate("abcd")}
    model = GMDHEnsembleClassifier(estimators=models).fit(X, random.random(200) < chance)
    assert model.assembled_ == ["a", "b", "c"]
    assert model.layers_["survivors"].tolist() == [3]


class Watcher(ElasticNetRegressor):
    """Column 0 is the row number, and three rows make a group."""

    def fit(self, X, y, groups=None):
        assert self.cv.scheme == "forward"
        assert (np.diff(X[:, 0]) > 0).all()
        np.testing.assert_array_equal(groups, X[:, 0] // 3)
        self.last_group_ = groups.max()
        return super().fit(X, y, groups)

    def predict(self, X):
        assert X[:, 0].min() // 3 > self.last_group_
        return super().predict(X)


@pytest.mark.parametrize("validation", ["folds", "holdout"])
def test_groups_and_time_reach_the_base_models(validation):
    X, y = table(100)
    X[:, 0] = np.arange(100)
    model = GMDHEnsembleRegressor(
        estimators=[Watcher(), Watcher(1.0)], cv=Splitter("forward", 2), validation=validation
    )
    model.fit(X, y, groups=np.arange(100) // 3)
    assert model.base_models_["model"].tolist() == ["Watcher", "Watcher_2"]


def test_a_first_period_of_one_group_is_still_fitted():
    X, y = table(120)
    models = [ElasticNetRegressor(), base_models.NaiveBayesRegressor()]
    model = GMDHEnsembleRegressor(estimators=models, cv=Splitter("forward"))
    assert model.fit(X, y, groups=np.arange(120) // 20).score(X, y) > 0.5


def test_a_class_that_a_fold_lacks_keeps_its_column():
    X, y = table(61)
    y = np.where(y > 0, "c", "b")
    y[0] = "a"
    models = [base_models.NaiveBayesClassifier(), base_models.SupportVectorClassifier()]
    model = GMDHEnsembleClassifier(estimators=models).fit(X, y)
    assert model.predict_proba(X).shape == (61, 3)
    assert model.score(X, y) > 0.7


def test_the_default_runs_on_a_wide_table_and_is_saved(tmp_path):
    X, y = table(40, 500)
    X[:, :20] += 2 * (y > 0)[:, None]
    model = GMDHEnsembleClassifier(cv=2).fit(X, y > 0)
    names = ["svm", "forest", "naive_bayes", "elastic_net", "net"]
    assert model.base_models_["model"].tolist() == names
    assert model.score(X, y > 0) > 0.9
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.formula() == model.formula()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_table_too_large_to_keep_gets_a_linear_machine(container, monkeypatch):
    monkeypatch.setattr(base_models, "_MOST_SVM_CELLS", 1000)
    X, y = table(200, 100)
    X[np.abs(X) < 1.8] = 0
    model = base_models.SupportVectorClassifier().fit(container(X), y > 0)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    theirs = SVC(kernel="linear", C=2 * np.exp(-2) / 100).fit(Z, y > 0).decision_function(Z)
    assert model.support_vectors_ is None
    np.testing.assert_allclose(model._scores(container(X))[:, 0], theirs, atol=5e-3)


@pytest.mark.parametrize(
    "kind", [base_models.NaiveBayesClassifier, base_models.SupportVectorClassifier]
)
def test_base_models_take_a_sparse_table_as_they_take_its_array(kind):
    X, y = table(60, 100)
    X[np.abs(X) < 2] = 0
    dense, matrix = kind().fit(X, y > 0).predict_proba(X), sparse.csr_array(X)
    np.testing.assert_allclose(kind().fit(matrix, y > 0).predict_proba(matrix), dense, atol=1e-5)


def test_a_long_table_is_cross_fitted_until_enough_rows_are_held_out():
    sizes = []

    class Counting(LinearRegression):
        def predict(self, X):
            sizes.append(len(X))
            return super().predict(X)

    X, y = table(1500)
    for cv, n_folds in [(None, 2), (5, 5)]:
        sizes.clear()
        GMDHEnsembleRegressor(estimators=[Counting(), LinearRegression()], cv=cv).fit(X, y)
        assert sizes == [300] * n_folds


def test_a_rare_class_is_cross_fitted_on_every_fold():
    X, y = table(3000)
    model = GMDHEnsembleClassifier(estimators=[GaussianNB(), LogisticRegression()])
    errors = model.fit(X, y > 3).base_models_["error"]
    assert errors.equals(model.set_params(cv=5).fit(X, y > 3).base_models_["error"])


def test_the_default_regressor_has_the_papers_five_kinds():
    X, y = table(60)
    model = GMDHEnsembleRegressor(cv=2).fit(X, y)
    assert len(model.base_models_) == 5
    assert list(model.estimators_) == model.assembled_
    assert model.panels()[0].title == "Base models"
    assert model.score(X, y) > 0.5


def test_a_foreign_base_model_is_refused_by_save(tmp_path):
    X, y = table(60)
    model = GMDHEnsembleClassifier(estimators=[LogisticRegression(), GaussianNB()]).fit(X, y > 0)
    with pytest.raises(InputError, match="LogisticRegression"):
        save(model, tmp_path / "model")


def test_the_machines_are_libsvms():
    X, y = table(80)
    Z, target = (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()
    margins = base_models.SupportVectorClassifier().fit(X, y > 0)._scores(X)[:, 0]
    np.testing.assert_allclose(margins, SVC().fit(Z, y > 0).decision_function(Z), atol=5e-3)
    predicted = base_models.SupportVectorRegressor().fit(X, y).predict(X)
    np.testing.assert_allclose(
        predicted, SVR().fit(Z, target).predict(Z) * y.std() + y.mean(), atol=5e-3
    )


def test_naive_bayes_is_scikit_learns_with_the_sample_variance():
    X, y = table(90)
    y = np.digitize(y, [-1, 1])
    theirs = GaussianNB(var_smoothing=0).fit(X, y)
    theirs.var_ *= (theirs.class_count_ / (theirs.class_count_ - 1))[:, None]
    ours = base_models.NaiveBayesClassifier().fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-10)


def test_naive_regression_is_least_squares_where_its_assumption_holds():
    noise, y = table(20_000)[0], 3 + 2 * np.random.default_rng(1).normal(size=20_000)
    X = np.outer(y, [1, 0.5, -0.2, 0]) + noise
    ours = base_models.NaiveBayesRegressor().fit(X, y).predict(X[:50])
    np.testing.assert_allclose(ours, LinearRegression().fit(X, y).predict(X[:50]), atol=0.05)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimators": [GaussianNB()]}, "two or more"),
        ({"estimators": [GaussianNB(), LinearRegression()]}, "lacks fit or predict_proba"),
        ({"cross_fit": False}, "none can validate"),
        (
            {
                "estimators": [KNeighborsClassifier(), ElasticNetClassifier()],
                "class_weight": {0: 2},
            },
            "takes no sample_weight",
        ),
    ],
)
def test_mistakes_are_named(settings, message):
    X, y = table(30)
    with pytest.raises(InputError, match=message):
        GMDHEnsembleClassifier(**settings).fit(X, (y > 0).astype(int))
