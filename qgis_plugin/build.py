"""Builds the zip that QGIS installs: `python qgis_plugin/build.py [FOLDER]`."""

import sys
import zipfile
from pathlib import Path

HERE = Path(__file__).parent

if __name__ == "__main__":
    target = Path(sys.argv[1] if len(sys.argv) > 1 else "dist", "mrff_geo_qgis.zip")
    target.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted((HERE / "mrff_geo_qgis").glob("*.*")):
            archive.write(path, path.relative_to(HERE))
        archive.write(HERE.parent / "LICENSE", "mrff_geo_qgis/LICENSE")
    print(target)
