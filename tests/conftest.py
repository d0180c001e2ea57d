import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    if "DFCM_DATA" not in os.environ:
        pytest.skip("DFCM_DATA does not name a folder of public data sets")
    return Path(os.environ["DFCM_DATA"])
