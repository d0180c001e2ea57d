import os
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def seeded():
    """A fit with no `random_state` draws its seed from here."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture(scope="session")
def data_dir():
    if "DFCM_DATA" not in os.environ:
        pytest.skip("DFCM_DATA does not name a folder of public data sets")
    return Path(os.environ["DFCM_DATA"])
