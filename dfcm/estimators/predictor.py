"""What a fitted estimator says of new rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.utils.validation import check_is_fitted

from dfcm.arrays import Array
from dfcm.docstrings import documented
from dfcm.engine import Rows, is_lazy, open_rows
from dfcm.estimators import checks
from dfcm.estimators.output import DistanceTransformer
from dfcm.fit import predict
from dfcm.fit.predict import Transform
from dfcm.models import Model
from dfcm.preprocessing import Preprocessing


class Predictor(DistanceTransformer):
    """Checks raw rows, preprocesses them as the fit's were, and gives them to the model."""

    _model: Model
    preprocessing_: Preprocessing | None

    @documented
    def predict(self, X: Any) -> Any:
        """Each row's cluster: the one with its top membership.

        Parameters
        ----------
        $X

        Returns
        -------
        array of shape (n_rows,)
            -1 for a row with no usable value, or one that is mostly noise.
        """
        return self._predict(X, "cluster")

    @documented
    def predict_proba(self, X: Any) -> Any:
        """Each row's membership in each cluster.

        Parameters
        ----------
        $X

        Returns
        -------
        array of shape (n_rows, n_clusters)
            They sum to 1, less the share of any noise cluster, and are NaN for an empty row.
            Under ``set_output(transform="pandas")`` it is a frame, with the index of X.
        """
        return self._table(X, "membership")

    def _table(self, X: Any, output: Any) -> Any:
        table = self._predict(X, output)
        return self._as_output(table, X, [f"{output}_{k}" for k in range(self.n_clusters_)])

    def assign(self, X: Any) -> tuple[Array, Array]:
        """`predict` and `predict_proba` in one go, on the calling thread.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_rows, n_features)
            Rows in memory.

        Returns
        -------
        labels : ndarray of shape (n_rows,)
            As from `predict`.
        memberships : ndarray of shape (n_rows, n_clusters)
            As from `predict_proba`.
        """
        X = self._checked(X, names=False)
        if is_lazy(X):
            raise ValueError("assign takes rows in memory; for Dask input use predict_proba.")
        with checks.naming_columns(self):
            return predict.assigned(X, self._model, self._transform())

    @documented
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the objective on these rows.

        Parameters
        ----------
        $X
        $y
        $sample_weight

        Returns
        -------
        float
            Higher is better, but scores compare only at equal m and count. For `GathGeva` it is
            twice the log-likelihood.
        """
        with self._rows(X, sample_weight) as rows:
            return -predict.tally(rows, self._model, keep_labels=False)[0]

    def _predict(self, X: Any, output: Any) -> Any:
        X = self._checked(X)
        with checks.naming_columns(self):
            return predict.predict(X, self._model, self._transform(), output)

    @contextmanager
    def _rows(self, X: Any, sample_weight: Any, names: bool = True) -> Iterator[Rows]:
        """New rows, as the fit saw its own."""
        X = self._checked(X, names)
        with checks.naming_columns(self), open_rows(X, sample_weight) as rows:
            yield rows.seen(transform=self._transform())

    def _checked(self, X: Any, names: bool = True) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if self.preprocessing_ and self.preprocessing_.encoding and hasattr(X, "columns"):
            from dfcm.encoding.frames import encoded  # Arrow is slow to import

            X = encoded(self.preprocessing_.encoding, X)
        return checks.data(self, X, reset=False, names=names)

    def _transform(self) -> Transform:
        return None if self.preprocessing_ is None else self.preprocessing_.apply

    @property
    def _steps(self) -> Preprocessing:
        """The preprocessing, which may change nothing."""
        return self.preprocessing_ or Preprocessing()

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__
