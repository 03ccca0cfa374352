"""Run by QGIS's own Python: loads the plugin from its zip, and uses it as the toolbox does."""

import json
import os
import sys
import zipfile
from pathlib import Path

from qgis import core
from qgis.PyQt.QtCore import QSize

archive, scene, labels, folder = sys.argv[1:5]
application = core.QgsApplication([], False, folder)
application.initQgis()
zipfile.ZipFile(archive).extractall(folder)
sys.path += [folder, os.path.join(application.pkgDataPath(), "python", "plugins")]
import processing  # noqa: E402
from processing.core.Processing import Processing  # noqa: E402

Processing.initialize()
plugin = __import__("mrff_geo_qgis").classFactory(None)
plugin.initProcessing()
os.environ |= {"PYTHONHOME": "/nowhere", "PYTHONPATH": "/nowhere", "GDAL_DATA": "/nowhere"}
project, seen = core.QgsProject.instance(), {}
raster = core.QgsRasterLayer(scene, "scene")
project.addMapLayer(raster)


def run(name, feedback=None, **values):
    context = core.QgsProcessingContext()
    context.setProject(project)
    results = processing.run(f"mrffgeo:{name}", values, lambda *_: None, feedback, context)
    return results, [core.QgsVectorLayer(source) for source in context.layersToLoadOnCompletion()]


feedback = core.QgsProcessingFeedback()
_, (layer,) = run("detect", feedback, SCENE=raster, GEOMETRY=2, OUTPUT=f"{folder}/detect.gpkg")
seen["detect"], seen["progress"] = layer.featureCount(), feedback.progress()
seen["categories"] = [category.value() for category in layer.renderer().categories()]
seen["unfilled"] = [
    s.symbolLayer(0).brushStyle() == 0 for s in layer.renderer().symbols(core.QgsRenderContext())
]
widget = layer.editorWidgetSetup(layer.fields().indexOf("status"))
seen["status"] = [widget.type(), [label for choice in widget.config()["map"] for label in choice]]

settings = core.QgsMapSettings()
settings.setLayers([layer, raster])
settings.setDestinationCrs(raster.crs())
settings.setExtent(raster.extent())
settings.setOutputSize(QSize(1200, 1200 * raster.height() // raster.width()))
job = core.QgsMapRendererSequentialJob(settings)
job.start()
job.waitForFinished()
job.renderedImage().save(f"{folder}/map.png")

west = raster.extent()
west.setXMaximum(west.center().x())
extent = core.QgsReferencedRectangle(west, raster.crs())
seen["extent"] = run("detect", SCENE=raster, EXTENT=extent, OUTPUT=f"{folder}/west.gpkg")[1][
    0
].featureCount()
area = core.QgsVectorLayer(f"Polygon?crs={raster.crs().authid()}", "area", "memory")
feature = core.QgsFeature()
feature.setGeometry(core.QgsGeometry.fromRect(west))
area.dataProvider().addFeatures([feature])
_, layers = run(
    "survey",
    SCENES=[raster],
    AOI=area,
    ZONES=area,
    CLASSES="storage_tank",
    OUTPUT=f"{folder}/survey.gpkg",
)
seen["survey"] = [layer.featureCount() for layer in layers]

try:
    run("detect", SCENE=raster, CLASSES="whale", OUTPUT=f"{folder}/whale.gpkg")
except core.QgsProcessingException as error:
    seen["error"] = str(error)


class CancelsTraining(core.QgsProcessingFeedback):
    def pushInfo(self, text):
        seen.setdefault("training", []).append(text)
        if text.startswith("Working resolution"):
            self.cancel()


seen["cancelled"] = run(
    "train", CancelsTraining(), SCENES=[raster], LABELS=labels, OUTPUT=f"{folder}/model"
)[0]
Path(folder, "seen.json").write_text(json.dumps(seen))
os._exit(0)  # QGIS crashes when Python tears its objects down in the wrong order
