"""Stored models: earlier formats, today's, and the parts that a model owns."""

import copy
import io
import pickle
import pickletools
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import plain
import pytest
import skops.io
from conftest import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from stored.write import answers

from mlm_numba import (
    MLMRegressor,
    register_distance,
    register_initializer,
    register_solver,
    registered,
    steps,
    sweep_references,
)
from mlm_numba.missing.model import RowModel
from mlm_numba.readouts import joint
from mlm_numba.storage import FORMAT

X, Y, QUERIES = plain.regression()
FOLDER = ROOT / "tests" / "stored"
FILES = {
    path.stem.removesuffix("-layouts"): pickle.loads(path.read_bytes())
    for path in sorted(FOLDER.glob("*-layouts.pickle"))
}


def records(*groups):
    return [
        pytest.param(
            record,
            id=f"{number}: {name}",
            marks=pytest.mark.skipif(
                group == "users" and stored["python"] != sys.version_info[:2],
                reason="holds the bytecode of another version of Python",
            ),
        )
        for number, stored in FILES.items()
        for group in groups
        for name, record in stored[group].items()
    ]


def assert_answers(model, record):
    queries, columns = record["queries"], record["columns"]
    found = answers(model, pd.DataFrame(queries, columns=columns) if columns else queries)
    for name, expected in record["answers"].items():
        if np.asarray(expected).dtype.kind == "f":
            # Another processor rounds differently, and intervals are tuned after loading.
            tolerance = 1e-4 if name == "predict_interval" else 1e-6
            assert_allclose(found[name], expected, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            assert_array_equal(found[name], expected, err_msg=name)


def by_joblib(model, path, mmap_mode=None):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode)


def by_skops(model, path):
    skops.io.dump(model, path)
    return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))


STORES = {
    "pickle": lambda model, path: pickle.loads(pickle.dumps(model)),
    "joblib": by_joblib,
    "memory-mapped": lambda model, path: by_joblib(model, path, "r"),
    "skops": by_skops,
    "deepcopy": lambda model, path: copy.deepcopy(model),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("record", records("built-in", "users"))
def test_stored_models_answer_the_same_and_can_be_stored_again(record, tmp_path):
    model = pickle.loads(record["model"])
    assert_answers(model, record)
    for name, store in STORES.items():
        assert_answers(store(model, tmp_path / name), record)


def test_the_first_stored_models_still_predict():
    stored = pickle.loads((FOLDER / "format-1.pickle").read_bytes())
    for model, expected in stored["models"]:
        assert_allclose(model.predict(stored["queries"]), expected, atol=1e-9)


def test_an_old_pickle_opens_in_a_process_that_imported_nothing(python, tmp_path):
    record = FILES["format-1"]["built-in"]["EMImputer, 1 Gaussians"]
    (tmp_path / "old").write_bytes(record["model"])
    assert python("-c", "import pickle; print(pickle.load(open('old', 'rb')))").stdout == (
        "EMImputer(ignore_wild=False)\n"
    )


@pytest.mark.parametrize("number", FILES)
def test_an_unfitted_model_brings_the_parts_that_it_names(number):
    stored = FILES[number]
    if stored["python"] != sys.version_info[:2]:
        pytest.skip("holds the bytecode of another version of Python")
    record = stored["users"]["class and selector"]
    model = clone(pickle.loads(stored["unfitted"])).set_params(random_state=0)
    assert_answers(model.fit(stored["X"], stored["Y"]), record)
    assert "standard" not in registered("distance")


def names_in(model):
    """The classes and functions that loading a pickle of it looks up."""
    found = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    Watching(io.BytesIO(pickle.dumps(model))).load()
    return found


@pytest.mark.parametrize("record", records("built-in", "users"))
def test_a_stored_model_names_only_its_public_class(record):
    model = pickle.loads(record["model"])
    own = f"{type(model).__module__}.{type(model).__name__}"
    others = {name for name in names_in(model) if not name.startswith("numpy")} - {own}
    assert others <= {"_pickle.loads"}
    has_code = getattr(model, "_own_parts", None) or any(map(callable, model.get_params().values()))
    assert bool(others) == bool(has_code)
    untrusted = skops.io.get_untrusted_types(data=skops.io.dumps(model))
    assert set(untrusted) == {own, "mlm_numba.parts.Pickled"} if has_code else untrusted == [own]


def test_what_the_readouts_share_is_stored_once(tmp_path):
    A, B, _ = plain.regression(N=600)
    joblib.dump(MLMRegressor().fit(A, B), tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1.1 * 8 * 600**2


def test_skops_is_not_tricked_into_unpickling(monkeypatch):
    state = {"_format": 1, "_user_parts": [("solver", "mine", b"never opened")]}
    monkeypatch.setattr(MLMRegressor, "__getstate__", lambda self: state)
    data = skops.io.dumps(MLMRegressor())
    with pytest.raises(ValueError, match="only pickle or joblib"):
        skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))


def test_a_later_format_is_refused():
    with pytest.raises(ValueError, match="later version"):
        MLMRegressor().__setstate__(MLMRegressor().__getstate__() | {"_format": FORMAT + 1})


def register_mine(row):
    """A solver that always answers with one reference."""
    register_solver("mine")(lambda references, distances: references[[row] * len(distances)])


def test_two_models_keep_their_own_parts_of_one_name(monkeypatch):
    fitted = []
    for row in 0, 1:
        register_mine(row)
        fitted.append(MLMRegressor(solver="mine").fit(X, Y))
    loaded = [pickle.loads(pickle.dumps(model)) for model in fitted]
    register_mine(2)
    for models in fitted, loaded:
        assert_allclose([model.predict(QUERIES)[0] for model in models], Y[:2])
    first = loaded[0]
    assert_allclose(first.solve(QUERIES, "mine").y[0], Y[2])
    assert_allclose(first.set_params(tol=1e-3).predict(QUERIES)[0], Y[0])
    assert_allclose(clone(first).fit(X, Y).predict(QUERIES)[0], Y[2])
    first.set_params(solver="mine")
    register_mine(3)
    assert_allclose(pickle.loads(pickle.dumps(first)).predict(QUERIES)[0], Y[2])
    assert first.set_params(solver="exact").solve(QUERIES).solver == "exact"


def test_a_loaded_model_refits_with_its_own_parts(python, tmp_path):
    register_initializer("corner")(lambda r, d, rng, row=0: r[[row] * len(d)])
    model = MLMRegressor(solver="lm", initializer="corner(row=4)", max_iter=0).fit(X, Y)
    (tmp_path / "all").write_bytes(pickle.dumps((model, X, Y)))
    script = (
        "import pickle, sklearn; model, X, Y = pickle.load(open('all', 'rb'));"
        "print(sklearn.clone(model).fit(X, Y).solve(X, initializer='corner').y[0, 0])"
    )
    assert float(python("-c", script).stdout) == pytest.approx(Y[0, 0])


def test_a_part_that_is_not_used_does_not_travel():
    size, large = len(pickle.dumps(MLMRegressor(random_state=0).fit(X, Y))), np.ones(10**6)
    for name in "scale", "exact_ish", "auto_1":
        register_distance(name)(lambda A, B: large[0] * cdist(A, B))
    assert len(pickle.dumps(MLMRegressor(random_state=0).fit(X, Y))) == size
    register_mine(0)
    model = MLMRegressor(solver="mine", random_state=0).fit(X, Y).set_params(solver="auto")
    assert len(pickle.dumps(model)) == size


def test_a_fitted_search_carries_no_unused_part():
    large = np.ones(10**6)
    register_distance("unused")(lambda A, B: large[0] * cdist(A, B))
    assert len(pickle.dumps(GridSearchCV(MLMRegressor(), {"alpha": [0, 1]}).fit(X, Y))) < 10**6


def test_a_part_that_cannot_be_pickled_stops_saving_but_not_copying():
    lock = threading.Lock()
    register_distance("locked")(lambda A, B: lock and cdist(A, B))
    *_, (_, model) = sweep_references(MLMRegressor(distance="locked"), X, Y, [50, 40])
    assert_array_equal(copy.deepcopy(model).predict(QUERIES), model.predict(QUERIES))
    with pytest.raises(TypeError, match="lock"):
        pickle.dumps(model)


class Extended(MLMRegressor):
    def fit(self, X, y):
        self._steps, self.method_ = ["log"], self.score
        return super().fit(X, y)


def test_a_subclass_keeps_its_own_attributes():
    model = pickle.loads(pickle.dumps(Extended().fit(X, Y)))
    assert model._steps == ["log"] and model.method_(X, Y) == pytest.approx(1)


def test_a_function_given_as_a_parameter_travels_by_value():
    model = MLMRegressor(distance=lambda A, B: cdist(A, B, "cityblock")).fit(X, Y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(QUERIES), model.predict(QUERIES))


def test_a_stored_step_calls_todays_pieces():
    assert pickle.loads(pickle.dumps(steps.shifted_step)) is steps.shifted_step
    assert len(list(pickletools.genops(pickle.dumps(steps.shifted_step)))) < 10


def test_what_predict_builds_is_built_once_and_changes_nothing(monkeypatch):
    built = []

    def slowly(build):
        def counted(*arguments, **keywords):
            built.append(build.__name__)
            time.sleep(0.05)
            return build(*arguments, **keywords)

        return counted

    gappy = np.where(QUERIES < 0.2, np.nan, QUERIES)
    model, fresh = (MLMRegressor(solver="exact", random_state=0).fit(X, Y) for _ in "12")
    stored, expected = pickle.dumps(model), fresh.predict(gappy)
    monkeypatch.setattr(RowModel, "fit", slowly(RowModel.fit))
    monkeypatch.setattr(joint, "make_frame", slowly(joint.make_frame))
    with ThreadPoolExecutor(4) as pool:
        for y in pool.map(model.predict, [gappy] * 8):
            assert_array_equal(y, expected)
    assert sorted(built) == ["fit", "make_frame"]
    assert pickle.dumps(model) == stored
