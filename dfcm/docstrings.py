"""The entries that many docstrings share. A line such as `$max_iter` stands for one of them."""

from inspect import cleandoc
from string import Template
from typing import TypeVar

T = TypeVar("T")

_SHARED = {
    # The estimators' parameters and attributes.
    "n_clusters": """
        n_clusters : int, "auto" or a range of counts, default=8
            Up to 10,000. "auto" chooses from 2 to about the square root of the number of rows.
        """,
    "m": """
        m : float above 1 or "auto", default="auto"
            The fuzzifier: near 1 memberships are 0 or 1, and they even out as it grows. "auto" is
            2, or lower where centres would merge at 2.
        """,
    "subsets": """
        n_subsets : int from 1 to 64 or "auto", default="auto"
            The random subsets that are clustered for the start. "auto" is 3, and more from about a
            million rows on.
        subset_size : int, "auto" or None, default="auto"
            The rows in each. With None the subsets cover every row, as in Yan's paper, and each
            must fit in a worker's memory.
        """,
    "metric": """
        metric : str, default="euclidean"
            With "cosine", distances are 1 - cos, centres have length 1, and a row of zeros gets
            label -1. The name of your own `dfcm.models.Model` works too.
        noise : float, "auto" or None, default=None
            Adds a noise cluster at this distance from every row. Its rows get label -1, and barely
            pull on the centres.
        """,
    "max_iter": """
        max_iter : int, default=300
            The most passes over all rows.
        """,
    "tol": """
        tol : float or "auto", default="auto"
            Stop once no centre moves by this share of the data's spread, which is the root mean
            square distance from the median. 0 runs `max_iter` passes. "auto" is 1e-4 below 20,000
            rows. From there on it stops once further passes would move the centres by much less
            than their sampling error.
        """,
    "running": """
        checkpoint : path, optional
            A local file that is written after each pass. The same call on the same data goes on
            from it.
        verbose : bool, default=False
            Show progress on standard error.
        random_state : int, Generator or RandomState, optional
            With one seed and one chunking, any number of threads or workers gives the same bits.
        """,
    "centers": """
        cluster_centers_ : ndarray of shape (n_clusters, n_features)
            Ordered by the sum of their coordinates, so from dark to bright in an image. Assign an
            array to move them, or the same centres in another order to renumber the clusters.
            `labels_`, `cluster_sizes_` and `objective_` then still describe the fit.
        """,
    "fitted": """
        labels_ : array of shape (n_rows,)
            Each row's cluster. It is lazy for Dask input, and then left out of a pickle.
        cluster_sizes_ : ndarray of shape (n_clusters,)
            The weight of the rows with each label.
        n_clusters_, m_ : number
            The values that were used.
        objective_ : float
            What the fit lowers, over all rows but `stray_rows_`.
        objective_history_ : ndarray
            The objective after each pass over all rows.
        n_iter_ : int
            Those passes.
        converged_ : bool
            Whether the fit ended before `max_iter`.
        count_scores_ : dict of lists, or None
            The table behind an automatic count; `pandas.DataFrame` takes it.
        stray_rows_ : ndarray
            The positions of lone far rows, which were left out of the fit.
        start_ : Matching or None
            The matrices and the weighted means that the fit started from. None after another
            `init`, a load or a resumed checkpoint.
        findings_ : list of Finding
            What bears on how far to believe the result, each with a `code` and its `values`.
        warnings_ : list of str
            Their sentences.
        preprocessing_ : Preprocessing or None
            That of a model from the command line, whose methods take raw rows. If it has
            categories, times or replicates, they take a frame with the file's own columns.
        """,
    # Rows, and what takes a fitted model.
    "X": """
        X : array, frame, sparse matrix, or Dask array or frame, of shape (n_rows, n_features)
            NaN, masked cells and `pd.NA` are gaps. Dask input gives lazy results.
        """,
    "rows": """
        X : array, frame, sparse matrix, or Dask array or frame
            Rows of any kind that the model's `predict` takes.
        """,
    "y": """
        y : None
            Ignored, and there for scikit-learn's sake.
        """,
    "sample_weight": """
        sample_weight : number, or array of shape (n_rows,), optional
            A weight of 2 counts a row twice, and 0 leaves it out.
        """,
    "model": """
        model : estimator
            A fitted or loaded one, or a Pipeline that ends in one.
        """,
    "estimator": """
        estimator : estimator
            A fitted or loaded one, or a Pipeline that ends in one.
        """,
    # Figures.
    "feature_names": """
        feature_names : sequence of str, optional
            In place of the model's own.
        """,
    "figure": """
        ax : Axes or array of Axes, optional
            Where to draw. A figure of several panels divides one Axes, or takes one for each.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it, and `savefig` writes it.
        """,
}
_ENTRIES = {name: cleandoc(text) for name, text in _SHARED.items()}


def documented(item: T) -> T:
    """Put the shared entries into the docstring of a class or function."""
    item.__doc__ = item.__doc__ and Template(cleandoc(item.__doc__)).substitute(_ENTRIES)
    return item
