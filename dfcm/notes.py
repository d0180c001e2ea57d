"""What a fit tells the user."""

import logging

logger = logging.getLogger("dfcm")


class ClusteringWarning(UserWarning):
    """The fit finished, but something in the data bears on how far to believe it."""
