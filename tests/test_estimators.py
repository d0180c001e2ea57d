"""scikit-learn's contract."""

import dataclasses
import pickle
import re

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from examples import B, same_clusters, y
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import ClassifierTags, get_tags
from sklearn.utils import estimator_checks as checks

from dfcm import (
    KMFCM,
    FuzzyCMeans,
    FuzzyCMedoids,
    GathGeva,
    MultiPrototypeFCM,
    PossibilisticFCM,
    PSOFuzzyCMeans,
)

pytestmark = pytest.mark.filterwarnings("ignore::dfcm.ClusteringWarning")
ESTIMATORS = [FuzzyCMeans(), PSOFuzzyCMeans(), KMFCM(), GathGeva()]
ESTIMATORS += [PossibilisticFCM(), FuzzyCMedoids(), MultiPrototypeFCM()]


@checks.parametrize_with_checks([*ESTIMATORS, FuzzyCMedoids(metric="precomputed")])
def test_estimator_checks(estimator, check, monkeypatch):
    if check.func in (checks.check_estimator_sparse_array, checks.check_estimator_sparse_matrix):
        # These two take whatever has predict_proba for a classifier of four classes.
        tags = dataclasses.replace(get_tags(estimator), classifier_tags=ClassifierTags())
        monkeypatch.setattr(type(estimator), "__sklearn_tags__", lambda self: tags)
        estimator = clone(estimator).set_params(n_clusters=4)
    if get_tags(estimator).input_tags.pairwise and re.search(
        "check_clustering|nan_inf", str(check)
    ):
        pytest.skip("it gives rows of features to an estimator that takes distances")
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_dataframe_column_names_consistency,
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
    ],
)
def test_feature_names_and_set_output(estimator, check):
    check(type(estimator).__name__, estimator)


def test_a_pipeline_in_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), FuzzyCMeans(random_state=0))
    pipeline.set_output(transform="pandas")
    frame = pd.DataFrame(B, columns=["a", "b"]).sample(frac=1, random_state=0)
    grid = {"fuzzycmeans__n_clusters": [2, 3, 4]}
    search = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score").fit(frame, y[frame.index])
    assert same_clusters(search.predict(frame), y[frame.index])
    assert list(search.transform(frame)) == ["fuzzycmeans0", "fuzzycmeans1", "fuzzycmeans2"]


def test_a_pickle_leaves_lazy_labels_and_their_data_out():
    model = FuzzyCMeans(3, random_state=0).fit(da.from_array(np.tile(B, (100, 1))))
    assert len(pickle.dumps(model)) < 5000
    assert same_clusters(pickle.loads(pickle.dumps(model)).predict(B), y)
    assert isinstance(model.labels_, da.Array)
