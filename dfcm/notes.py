"""What a fit tells the user."""

import logging

logger = logging.getLogger("dfcm")


class ClusteringWarning(UserWarning):
    """The fit finished, but something in the data bears on how far to believe it.

    The estimator's `findings_` hold the same as data, each with a `code` and its `values`.
    """
