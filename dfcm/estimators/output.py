"""`set_output` for memberships, and for Dask input, which scikit-learn would compute whole."""

from typing import Any

from sklearn import get_config
from sklearn.base import TransformerMixin

from dfcm.docstrings import documented
from dfcm.engine import is_lazy


class _Wrapped(TransformerMixin):  # type: ignore[misc]
    """scikit-learn wraps the `transform` of each class that defines one, unless it declines."""

    def transform(self, X: Any) -> Any:
        return self._predict(X, "distance")


class DistanceTransformer(_Wrapped, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    @documented
    def transform(self, X: Any) -> Any:
        """Each row's distance to each cluster.

        Parameters
        ----------
        $X

        Returns
        -------
        array of shape (n_rows, n_clusters)
            In the model's own distance, such as that under each cluster's covariance.
        """
        if not is_lazy(X):
            return super().transform(X)

        return self._as_output(self._predict(X, "distance"), X, list(self.get_feature_names_out()))

    def _as_output(self, table: Any, X: Any, columns: list[str]) -> Any:
        """A table with a line for each row of X, as a frame if `set_output` asks for one."""
        own = getattr(self, "_sklearn_output_config", {})
        kind = own.get("transform") or get_config()["transform_output"]
        if is_lazy(table) and kind != "default":
            from dfcm.engine.results import as_frame

            return as_frame(table, columns)
        if kind == "pandas":
            import pandas as pd

            return pd.DataFrame(table, X.index if hasattr(X, "iloc") else None, columns, copy=False)
        return table

    @documented
    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """`fit`, then `transform`.

        Parameters
        ----------
        $X
        $y
        **fit_params
            `sample_weight`, as in `fit`.

        Returns
        -------
        array of shape (n_rows, n_clusters)
            The distances.
        """
        return self.fit(X, y, **fit_params).transform(X)
