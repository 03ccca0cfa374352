import os
from pathlib import Path

import pytest

# The suite runs one process on each core, and GDAL must not go looking for cloud credentials.
os.environ |= {"OMP_NUM_THREADS": "1", "AWS_NO_SIGN_REQUEST": "YES", "ORT_DISABLE_TELEMETRY": "1"}


@pytest.fixture(scope="session")
def data():
    if "MRFF_GEO_TEST_DATA" not in os.environ:
        pytest.skip("MRFF_GEO_TEST_DATA does not name the real imagery")
    return Path(os.environ["MRFF_GEO_TEST_DATA"])


@pytest.fixture(scope="session")
def farm(tmp_path_factory):
    """The drawn tank farm, and its labels."""
    from draw_sample import METRES, draw_farm
    from drawing import save_labels, save_scene

    folder = tmp_path_factory.mktemp("farm")
    pixels, tanks = draw_farm(0)
    save_scene(folder / "farm.tif", pixels, METRES)
    save_labels(folder / "tanks.gpkg", tanks, "storage_tank", METRES)
    return folder / "farm.tif", folder / "tanks.gpkg"
