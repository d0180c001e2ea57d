"""The fit that the estimators share: everything but their start."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from dfcm.atomic import local_path
from dfcm.docstrings import documented
from dfcm.engine import Rows, is_lazy, open_rows
from dfcm.engine.sample import Sample
from dfcm.estimators import checks, continuing, storage
from dfcm.estimators.checkpoint import Checkpoint, State
from dfcm.estimators.predictor import Predictor
from dfcm.estimators.stream import Stream
from dfcm.findings import Finding
from dfcm.fit import predict, stopping
from dfcm.fit.refine import Progress, Proposer, in_order, refine
from dfcm.models import Model
from dfcm.notes import ClusteringWarning
from dfcm.preprocessing import Preprocessing
from dfcm.selection.comparison import scored
from dfcm.selection.diagnosis import about_outliers, tiny_clusters
from dfcm.start.subsets import MOST_SUBSETS


class FuzzyClusterer(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    Predictor,
    ClusterMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
    ABC,
):
    """A start, then distributed FCM on all rows."""

    _INITS: tuple[str, ...] = ("divide-and-conquer",)  # the names that `init` may be
    _FEWEST = 2  # clusters that it can choose, where it is given a choice
    _REFIT_COST = 1.0  # the time of a small fit, over that of FuzzyCMeans
    _HAS_MEANS = True  # whether its clusters follow from centres that can be put at any mean

    _stream: Stream | None
    n_clusters: Any
    init: Any
    n_subsets: int | str
    subset_size: int | str | None
    max_iter: int
    tol: float | str
    checkpoint: str | os.PathLike[str] | None
    verbose: bool
    random_state: Any

    @abstractmethod
    def _start(self, rows: Rows, rng: np.random.Generator) -> State:
        """The models to refine."""

    @abstractmethod
    def _diagnose(self, rows: Rows, state: State, model: Model, seed: int) -> list[Finding]:
        """What is wrong with the finished model."""

    @abstractmethod
    def _check_room(self, n_rows: int, n_features: int) -> None:
        """Refuse, before any row is read, a fit that memory could not hold."""

    def _check_parameters(self) -> None:
        checks.counts(self.n_clusters, self._FEWEST)
        if isinstance(self.init, str):
            checks.option("init", self.init, self._INITS)
        checks.integer("n_subsets", self.n_subsets, 1, MOST_SUBSETS, words=["auto"])
        checks.integer("subset_size", self.subset_size, 1, words=["auto", None])
        checks.integer("max_iter", self.max_iter, 1)
        checks.number("tol", self.tol, 0, words=["auto"])
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise ValueError(f"checkpoint must be a path or None; got {self.checkpoint!r}.")
        if self.checkpoint is not None:
            local_path(self.checkpoint)

    def _as_features(self, rows: Rows) -> tuple[Rows, Model]:
        """The rows and the fitted model, as the tests of `evidence` are to see them."""
        return rows, self._model

    def _n_apart(self, sample: Sample) -> int:
        """For a model that is not round: how many of its clusters stand apart in these rows."""
        return scored(sample, self._model).score.n_apart

    def _passes(self) -> int:
        return self.max_iter

    @documented
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        $X
            An xarray `DataArray` counts as the array that it holds. X is never changed.
        $y
        $sample_weight

        Returns
        -------
        self
            The fitted estimator.

        Warns
        -----
        ClusteringWarning
            For each of `findings_`.
        """
        self._fit_quietly(X, sample_weight)
        self._warn(self.findings_)
        return self

    def _fit_quietly(self, X: Any, sample_weight: Any) -> None:
        with self._changing(**continuing.inherited(self)):
            self._check_parameters()
            if not continuing.is_estimator(earlier := self.init):
                self._fit(checks.data(self, X, reset=True), sample_weight, None)
                return
            X = checks.data(self, earlier._checked(X, names=False), reset=True)
            if hasattr(earlier, "feature_names_in_") and X.shape[1] == earlier.n_features_in_:
                self.feature_names_in_ = earlier.feature_names_in_
            self._fit(X, sample_weight, earlier.preprocessing_)

    @contextmanager
    def _changing(self, **parameters: Any) -> Iterator[None]:
        """A change under these parameters. If it fails, an earlier fit is left whole."""
        before = dict(self.__dict__)
        self.__dict__.update(parameters)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise
        self.__dict__.update({name: before[name] for name in parameters})

    def _warn(self, findings: list[Finding]) -> None:
        for finding in findings:
            kind = ConvergenceWarning if finding.code == "not_converged" else ClusteringWarning
            warnings.warn(finding.sentence(), kind, stacklevel=3)

    @property
    def warnings_(self) -> list[str]:
        """The sentences of `findings_`."""
        return [finding.sentence() for finding in self.findings_]

    @warnings_.setter
    def warnings_(self, sentences: list[str]) -> None:
        self.findings_ = [Finding("text", {"text": text}) for text in sentences]

    def _fit(self, X: Any, sample_weight: Any, preprocessing: Preprocessing | None) -> None:
        self._check_room(checks.most_rows(X), X.shape[1])
        seed = checks.seed(self.random_state)
        with (
            self._progress_bar() as show,
            checks.naming_columns(self),
            open_rows(X, sample_weight) as rows,
        ):
            rows = rows.seen(transform=preprocessing.apply) if preprocessing else rows
            checkpoint = self._checkpoint(rows, seed)
            state = checkpoint and checkpoint.resume()
            state = state or self._start(rows, np.random.default_rng(seed))
            rows = rows.seen(excluded=state.outliers) if len(state.outliers) else rows
            self._refine(rows, state, seed, checkpoint, show)
            self._finish(rows, state, seed)
        self.preprocessing_ = preprocessing
        self._label_lazily(X)

    def _label_lazily(self, X: Any) -> None:
        if is_lazy(X):
            self.labels_ = predict.predict(X, self._model, self._transform(), "cluster")

    def _checkpoint(self, rows: Rows, seed: int) -> Checkpoint | None:
        if self.checkpoint is None:
            return None
        settings = storage.parameters(self) | {"estimator": type(self).__name__, "verbose": None}
        settings["random_state"] = None if self.random_state is None else seed
        limits = storage.plain_values({"max_iter": self.max_iter, "tol": self.tol})
        return Checkpoint(self.checkpoint, settings, limits, rows)

    def _refine(
        self,
        rows: Rows,
        state: State,
        seed: int,
        checkpoint: Checkpoint | None,
        show: Callable[[Progress[Model]], None],
    ) -> None:
        if checkpoint:
            checkpoint.save(state)
        for k, run in enumerate(state.runs):

            def on_pass(progress: Progress[Model], k: int = k) -> None:
                state.runs[k] = progress
                if checkpoint:
                    checkpoint.save(state)
                show(progress)

            going = not run.converged and len(run.objectives) < self._passes()
            run, proposer = self._approach(rows, state, run, seed) if going else (run, None)
            shift = stopping.least_shift(self.tol, run.model, rows.n_rows, state.spread)
            refine(rows, run, self._passes(), shift, on_pass, proposer)

    def _approach(
        self, rows: Rows, state: State, run: Progress[Model], seed: int
    ) -> tuple[Progress[Model], Proposer | None]:
        """The run, made ready for passes over all rows, and what proposes their steps."""
        return run, None

    def _finish(self, rows: Rows, state: State, seed: int) -> None:
        results, named_init = [], isinstance(self.init, str)
        for run in state.runs:
            model = in_order(run.model) if named_init else run.model
            results.append((*predict.tally(rows, model, keep_labels=True), model, run))
        objective, sizes, labels, model, run = min(results, key=lambda result: result[0])
        self.labels_, self.cluster_sizes_, self.stray_rows_ = labels, sizes, state.outliers
        self.objective_, self.n_iter_ = objective, len(run.objectives)
        self.converged_ = run.converged
        self.objective_history_ = np.array([*run.objectives, objective][1:])
        self.count_scores_ = None
        for name in "quantiles_", "segmentation_":  # they were added to an earlier fit
            self.__dict__.pop(name, None)
        self.__dict__.update(state.attributes)
        self._adopt(model, None)
        self.start_ = state.matching

        self.findings_ = self._findings(rows, state, seed)

    def _findings(self, rows: Rows, state: State, seed: int) -> list[Finding]:
        """Those of a finished fit. They advise only parameters that this estimator has."""
        model, parameters = self._model, self.get_params()
        found = about_outliers(state.outliers) + state.findings
        found += self._diagnose(rows, state, model, seed)
        is_own_start = isinstance(self.init, str)
        if is_own_start and not found and (tiny := tiny_clusters(self.cluster_sizes_, rows.n_rows)):
            could_add_noise = "noise" in parameters and not model.noise
            values = {"clusters": tiny} if could_add_noise else {"clusters": tiny, "noise": True}
            found.append(Finding("tiny_clusters", values))
        if not self.converged_ and self.tol != 0 and self.n_iter_:
            limits = {name: parameters.get(name) for name in ("max_iter", "tol")}
            found.append(Finding("not_converged", storage.plain_values(limits)))
        return found

    def _adopt(self, model: Model, preprocessing: Preprocessing | None) -> None:
        self.preprocessing_, self.start_, self._stream = preprocessing, None, None
        self._n_features_out = len(model.centers)
        self.__dict__.update(_attributes(model), _model=model)

    def __setattr__(self, name: str, value: Any) -> None:
        """`predict` and `save` read the model, so an attribute that shows it must not differ."""
        model = self.__dict__.get("_model")
        if model is None or not name.endswith("_") or name not in _attributes(model):
            super().__setattr__(name, value)
        elif name == "cluster_centers_":
            c, p = model.centers.shape
            model = model.moved(checks.initial_centers(value, c, p, name))
            self.__dict__.update(_attributes(model), _model=model)
        else:
            raise AttributeError(
                f"{name} follows from the fit and cannot be assigned; only cluster_centers_ can. "
                "Fit again with other parameters."
            )

    @contextmanager
    def _progress_bar(self) -> Iterator[Callable[[Progress[Model]], None]]:
        if not self.verbose:
            yield lambda progress: None
            return

        from tqdm import tqdm

        with tqdm(desc="Finding a start", unit=" passes") as bar:

            def show(progress: Progress[Model]) -> None:
                bar.set_description_str("Refining", refresh=False)
                bar.set_postfix(objective=f"{progress.objectives[-1]:.8g}", refresh=False)
                bar.update()

            yield show

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `dfcm.load`.

        Parameters
        ----------
        path : path
            A local file, which is replaced. It holds no code and no labels.
        """
        check_is_fitted(self)
        storage.save(self, path)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters. A model in `init` is a value like any other, and has none to tune."""
        return super().get_params(deep=False)  # type: ignore[no-any-return]

    def __sklearn_clone__(self) -> Self:
        """scikit-learn would clone a model in `init` too, and so forget its fit."""
        if not continuing.is_estimator(self.init):
            return super().__sklearn_clone__()  # type: ignore[no-any-return]
        return clone(copy(self).set_params(init=None)).set_params(init=self.init)  # type: ignore[no-any-return]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if is_lazy(state.get("labels_")):  # their graph holds the training data
            del state["labels_"]
        return state


def _attributes(model: Model) -> dict[str, Any]:
    """The estimator's attributes that show its model."""
    shared = {"cluster_centers_": model.centers, "m_": model.m, "n_clusters_": len(model.centers)}
    return shared | model.attributes()
