import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import zscore

from dfcm.preprocessing import Preprocessing

X = np.array([[0.0, -30.0, 5.0], [10.0, np.nan, 700.0], [99.0, 2.0, 1.0]])
STANDARD = Preprocessing("standard", True, (1.0, 0.5, 3.0), (2.0, 0.1, 4.0))


def test_the_logarithm_comes_before_the_scaling_and_keeps_the_sign():
    assert_allclose(STANDARD.apply(X)[0], [-0.5, (-np.log(31) - 0.5) / 0.1, (np.log(6) - 3) / 4])


def test_restore_undoes_apply_and_the_input_is_untouched():
    before = X.copy()
    assert_allclose(STANDARD.restore(STANDARD.apply(X)), before, atol=1e-12)
    assert_array_equal(X, before)


def test_rows_become_z_scores_around_their_gaps():
    assert_allclose(Preprocessing("rows").apply(X), zscore(X, axis=1, nan_policy="omit"))


def test_a_flat_row_has_no_z_scores_unless_it_is_kept():
    rows = np.array([[0.1] * 3, [np.nan, 5, np.nan], [np.nan] * 3])
    assert np.isnan(Preprocessing("rows").apply(rows)).all()
    assert_array_equal(Preprocessing("rows", keep_flat_rows=True).apply(rows), 0 * rows)


def test_a_stored_model_that_was_fitted_with_its_flat_rows_keeps_them():
    stored = {"scale": "rows", "log": False, "mean": [], "std": []}
    assert_array_equal(Preprocessing.from_dict(stored).apply(np.ones((1, 3))), [[0, 0, 0]])
    assert not Preprocessing.from_dict(Preprocessing("rows").to_dict()).keep_flat_rows


def test_float32_stays_float32():
    assert STANDARD.apply(X.astype(np.float32)).dtype == np.float32


def test_it_survives_json():
    assert Preprocessing.from_dict(json.loads(json.dumps(STANDARD.to_dict()))) == STANDARD


@pytest.mark.parametrize(
    "change",
    [{"scale": "minmax"}, {"log": "yes"}, {"mean": [1]}, {"std": [1, 0, 1]}, {"mean": None}],
)
def test_a_damaged_record_is_refused(change):
    with pytest.raises(ValueError, match=r"must|needs"):
        Preprocessing.from_dict(STANDARD.to_dict() | change)
