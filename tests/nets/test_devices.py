"""The GPU's code, on CPU torch, under rules as strict as a GPU's."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from scipy import sparse

from deepshrink import (
    BRANNClassifier,
    BRANNRegressor,
    InputError,
    PenalizedNetClassifier,
    PenalizedNetRegressor,
    save,
)
from deepshrink.devices import check_device, fetch, send
from deepshrink.nets import training
from deepshrink.solvers.levenberg_marquardt import Inputs, Jacobian, WeightSpace
from deepshrink.solvers.penalties import Penalty
from deepshrink.solvers.proximal import (
    bridge_sizes,
    bridge_step,
    proximal_adam,
    proximal_adam_on_tensors,
)

torch = pytest.importorskip("torch")
pytest.importorskip("array_api_compat")

POWERS = [0.05, 0.5, 2 / 3, 0.99, 1.0, 1.01, 1.5, 2.0, 3.0]


def leaves(value):
    if isinstance(value, list | tuple):
        return [leaf for part in value for leaf in leaves(part)]
    return [value]


class LikeAGPU(torch.overrides.TorchFunctionMode):
    """Refuses what only works because CPU tensors share memory with NumPy; counts transfers."""

    def __init__(self):
        super().__init__()
        self.sent, self.calls, self.fetched = [], Counter(), None

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = function.__name__, options or {}
        given = leaves([*arguments, *options.values()])
        arrays = [leaf for leaf in given if isinstance(leaf, np.ndarray)]
        assert name != "__array__", "NumPy was given a tensor"
        assert name == "asarray" or not arrays, "torch was given an array"
        assert name != "numpy" or arguments[0] is self.fetched, "a tensor was not fetched"
        result = function(*arguments, **options)
        if torch.is_tensor(result) and not any(map(torch.is_tensor, given)):
            assert options.get("device"), "a tensor was made on the default device"
        self.fetched = result if name == "cpu" else None
        self.sent += [array.size for array in arrays]
        self.calls[name] += 1
        return result


@pytest.fixture(autouse=True)
def one_torch_thread():
    torch.set_num_threads(1)


@pytest.mark.parametrize(
    "mistake",
    [np.sqrt, lambda t: t + np.ones(2), lambda t: np.ones(2) @ t, lambda t: t[np.arange(1)],
     lambda t: t.numpy(), lambda t: torch.zeros(2)],
)  # fmt: skip
def test_the_stand_in_for_a_gpu_refuses_what_a_gpu_would(mistake):
    with LikeAGPU(), pytest.raises(AssertionError):
        mistake(send(np.ones(2), "torch"))


def table(n_rows, n_features, n_classes=0):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_features))
    y = 2 * X[:, 0] + np.sin(2 * X[:, 1]) + 0.1 * random.normal(size=n_rows)
    X[::7, 2], X[:, 3:5] = np.nan, 5
    edges = np.quantile(y, np.arange(1, n_classes) / n_classes) if n_classes else None
    return X, np.digitize(y, edges) if n_classes else y


def answers(model, X):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    return model.predict(X, True) if isinstance(model, BRANNRegressor) else model.predict(X)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (PenalizedNetClassifier(max_active=40), (60, 200, 2)),
        (PenalizedNetClassifier("ridge", activation="tanh"), (60, 200, 3)),
        (PenalizedNetRegressor("bridge", 3, hidden_layer_sizes=(), max_iter=5), (60, 8)),
        (PenalizedNetRegressor("lasso", 1, solver="subgradient", max_iter=5), (60, 8)),
        (PenalizedNetRegressor("none", activation="tanh", max_iter=3), (4200, 5)),
        (PenalizedNetRegressor("lasso", 1e4, max_iter=5), (60, 8)),
        (BRANNRegressor(2, n_restarts=1, max_iter=15), (40, 200)),
        (BRANNRegressor(3, n_restarts=1, max_iter=15), (150, 7)),
        (BRANNClassifier(2, n_restarts=1, max_iter=10, cv=2), (90, 7, 3)),
        (BRANNRegressor(2, n_restarts=1, regularization="textbook", max_iter=5), (40, 200)),
        (BRANNClassifier(2, n_restarts=1, regularization="early_stopping", max_iter=5), (90, 7, 2)),
    ],
)
def test_torch_fits_what_numpy_does_and_gets_the_table_once(model, shape):
    X, y = table(*shape)
    weights = 1 + np.arange(len(y)) % 2
    expected = answers(model.set_params(device="cpu").fit(X, y, sample_weight=weights), X)
    importances = model.feature_importances_
    with LikeAGPU() as gpu:
        model.set_params(device="torch").fit(X, y, sample_weight=weights)
    tolerance = 1e-6 if "BRANN" in repr(model) else 0.02  # float64 and float32
    np.testing.assert_allclose(answers(model, X), expected, atol=tolerance)
    np.testing.assert_allclose(model.feature_importances_, importances, atol=tolerance)
    assert gpu.sent.count(X.size) == 1


def test_a_training_step_transfers_nothing_and_takes_few_operations():
    calls = []
    for max_iter in (3, 5):
        with LikeAGPU() as gpu:
            net = PenalizedNetClassifier(strength=0.01, max_iter=max_iter, calibrate=False)
            net.set_params(device="torch").fit(*table(40, 100, 2))
        calls.append((gpu.calls, net.n_iter_))
    (fewer, few_steps), (more, more_steps) = calls
    extra = more - fewer
    assert not {"asarray", "cpu", "item", "tolist", "__bool__", "__float__"} & set(extra)
    free = {"__get__", "__getitem__", "__len__", "reshape", "dim"}  # shapes and views
    assert sum(extra[name] for name in set(extra) - free) <= 60 * (more_steps - few_steps)


@pytest.mark.parametrize(
    ("power", "solver"), [(1, "proximal"), (0.5, "proximal"), (1, "subgradient")]
)
def test_the_steps_run_on_tensors_that_have_no_values(monkeypatch, power, solver):
    """On torch's "meta" device, whatever would wait for a GPU raises an error."""
    monkeypatch.setattr(training, "fetch", lambda array: np.ones(array.shape, np.float32))
    arrays = [send(np.ones((height, 5000), np.float32), "meta") for height in (6, 3, 2)]
    recipe = training.Recipe((4,), "relu", solver, 0.03, 2, True, max_active=5, seed=0)
    trainer = training.Trainer(training.Task(*arrays, True), recipe, Penalty(0.5, power))
    assert trainer.train(np.ones(2), 2).shape == (2, 3, 5000)
    assert all(layer.is_meta for layer in trainer.stack.weights)


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("l1_ratio", [0.0, 0.3, 1.0])
def test_the_two_fused_updates_are_equal(power, l1_ratio):
    random = np.random.default_rng(0)
    gates = (random.random((2, 50)) < 0.8).astype(np.float32)
    strengths = random.choice(np.float32([0, 0.01, 0.3, 3]), 50)
    weights, mean, square = np.zeros((3, 2, 4, 50), np.float32)
    weights += random.normal(size=weights.shape) * gates[:, None]
    for step in range(1, 6):
        gradient = random.normal(size=weights.shape).astype(np.float32)
        arrays = weights, gradient, mean, square, gates, strengths
        tensors = [send(array, "torch") for array in arrays]
        proximal_adam(*arrays, step, 0.2, l1_ratio, power)
        proximal_adam_on_tensors(*tensors, step, 0.2, l1_ratio, power)
        for array, tensor in zip(arrays, tensors, strict=True):
            np.testing.assert_allclose(fetch(tensor), array, rtol=1e-4, atol=2e-6)
        if power <= 1:
            np.testing.assert_array_equal(fetch(tensors[0]) == 0, weights == 0)


@pytest.mark.parametrize("power", set(POWERS) - {1})
def test_a_fixed_number_of_newton_steps_is_enough_at_every_scale(power):
    grid = np.meshgrid(np.geomspace(1e-6, 30, 90), np.r_[0, np.geomspace(1e-7, 1e3, 70)])
    found = fetch(bridge_sizes(*(send(axis, "torch") for axis in grid), power))
    with np.errstate(all="ignore"):
        exact = np.vectorize(bridge_step)(*grid, power)
    np.testing.assert_allclose(found / grid[0], exact / grid[0], atol=1e-6)


@pytest.mark.parametrize(
    "convert",
    [sparse.csr_array, np.asfortranarray, lambda X: X[::-1, ::-1], lambda X: X > 0,
     lambda X: X.astype(np.uint16), lambda X: X.astype(">f4"),
     lambda X: np.broadcast_to(X, X.shape)],
)  # fmt: skip
@pytest.mark.filterwarnings("error")
def test_any_layout_and_type_can_be_sent(convert):
    X = convert(np.arange(6.0).reshape(2, 3))
    np.testing.assert_array_equal(fetch(send(X, "torch")), X.toarray() if sparse.issparse(X) else X)


@pytest.mark.parametrize("device", ["cpu", "torch"])
def test_a_singular_matrix_raises_the_same_error_on_each_device(device):
    jacobian = Jacobian([(np.zeros((5, 1)), Inputs(np.ones((5, 2)), device))])
    with pytest.raises(np.linalg.LinAlgError):
        WeightSpace(jacobian, np.ones(5)).solve(np.zeros(1), np.ones(2))


def test_models_fitted_on_torch_load_predict_and_save_without_it(tmp_path):
    X, y = table(40, 60)
    for number, model in enumerate([PenalizedNetRegressor(), BRANNRegressor(2, n_restarts=1)]):
        model.set_params(device="torch", max_iter=10).fit(X, y).set_params(device="cuda")
        save(model, tmp_path / f"{number}.model")
        np.savez(tmp_path / f"{number}.npz", X=X, expected=model.predict(X))
    script = """
import sys
import numpy as np

class NoTorch:
    def find_spec(self, name, *_):
        if name in ("torch", "array_api_compat"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoTorch())
import deepshrink

for number in range(2):
    X, expected = np.load(f"{number}.npz").values()
    deepshrink.save(deepshrink.load(f"{number}.model"), "again")
    model = deepshrink.load("again")
    np.testing.assert_allclose(model.predict(X), expected)
    try:
        model.fit(X, expected)
    except deepshrink.InputError as error:
        print(error)
    model.set_params(device="cpu").fit(X, expected)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout.count(b"deepshrink[gpu]") == 2


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cuda:01", "CPU", None, 0])
def test_an_unknown_device_is_refused(device):
    with pytest.raises(InputError, match="device must be"):
        check_device(device)


@pytest.mark.parametrize("model", [PenalizedNetRegressor, BRANNRegressor])
def test_an_absent_gpu_is_refused(monkeypatch, model):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="'cuda' is not available"):
        model(device="cuda").fit(*table(20, 5))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    check_device("cuda:1")
    with pytest.raises(InputError, match="the last GPU here is 'cuda:1'"):
        model(device="cuda:2").fit(*table(20, 5))
