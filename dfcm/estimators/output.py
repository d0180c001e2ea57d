"""`set_output` for Dask input, which scikit-learn's own wrapper would compute whole."""

from typing import Any

from sklearn import get_config
from sklearn.base import TransformerMixin

from dfcm.engine import is_lazy


class _Wrapped(TransformerMixin):  # type: ignore[misc]
    """scikit-learn wraps the `transform` of each class that defines one, unless it declines."""

    def transform(self, X: Any) -> Any:
        return self._predict(X, "distance")


class DistanceTransformer(_Wrapped, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    def transform(self, X: Any) -> Any:
        """Distances to the centres, rows x clusters."""
        if not is_lazy(X):
            return super().transform(X)

        from dfcm.engine.results import as_frame

        distances, own = self._predict(X, "distance"), getattr(self, "_sklearn_output_config", {})
        if own.get("transform", get_config()["transform_output"]) == "default":
            return distances
        return as_frame(distances, [*self.get_feature_names_out()])

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """`fit`, then `transform`."""
        return self.fit(X, y, **fit_params).transform(X)
