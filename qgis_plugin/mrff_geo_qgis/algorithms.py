"""Detect, Survey and Train: forms that become a command line."""

from __future__ import annotations

from typing import Any

from qgis import core
from qgis.core import QgsProcessing, QgsProcessingContext, QgsProcessingFeedback

from . import command

Values = dict[str, Any]
_GEOMETRIES = ["the model's", "box", "outline", "rotated", "point"]
_POLYGONS = [QgsProcessing.TypeVectorPolygon]


def _number(name: str, title: str, default: float | None = None) -> Any:
    kind = core.QgsProcessingParameterNumber
    return kind(name, title, kind.Double, default, optional=default is None, minValue=0)


def _text(name: str, title: str, default: str | None = None) -> Any:
    return core.QgsProcessingParameterString(name, title, default, optional=True)


def _folder(name: str, title: str) -> Any:
    kind = core.QgsProcessingParameterFile
    return kind(name, title, kind.Folder, optional=True)


def _flag(name: str, title: str) -> Any:
    return core.QgsProcessingParameterBoolean(name, title, False)


class _Algorithm(core.QgsProcessingAlgorithm):
    """A number, text, file or tick box named SOME_NAME becomes the option --some-name."""

    def name(self) -> str:
        return type(self).__name__.lower()

    def displayName(self) -> str:
        return type(self).__name__

    def shortHelpString(self) -> str:
        return self.__doc__

    def createInstance(self) -> _Algorithm:
        return type(self)()

    def initAlgorithm(self, config: Any = None) -> None:
        for parameter in [
            *self.form(),
            _text("BANDS", "Bands, such as 3,2,1"),
            _number("RESOLUTION", "Pixel size in metres, if the file's is missing or wrong"),
            _flag("OVERWRITE", "Replace an earlier result"),
        ]:
            self.addParameter(parameter)

    def form(self) -> list[Any]:
        raise NotImplementedError

    def options(self, values: Values, context: QgsProcessingContext) -> list[str]:
        options = []
        for parameter in self.parameterDefinitions():
            name, option = parameter.name(), "--" + parameter.name().lower().replace("_", "-")
            if parameter.type() == "boolean":
                options += [option] * self.parameterAsBoolean(values, name, context)
            elif parameter.type() in ("number", "string", "file", "field") and name != "FOLDER":
                text = self.parameterAsString(values, name, context)
                options += [f"{option}={text}"] * bool(text)
        return options

    def vectors(self, values: Values, name: str, context: QgsProcessingContext) -> str | None:
        """A layer as a file of its own, with its filter, selection and unsaved edits applied."""
        source = self.parameterAsSource(values, name, context)
        if source is None:
            return None
        path = core.QgsProcessingUtils.generateTempFilename(f"{name.lower()}.gpkg")
        options = core.QgsVectorFileWriter.SaveVectorOptions()
        options.driverName, options.layerOptions = "GPKG", ["FID=mrff_fid"]
        layer = source.materialize(core.QgsFeatureRequest())
        error, message, *_ = core.QgsVectorFileWriter.writeAsVectorFormatV3(
            layer, path, context.transformContext(), options
        )
        if error:
            raise core.QgsProcessingException(message)
        return path

    def scenes(self, values: Values, context: QgsProcessingContext) -> list[str]:
        layers = self.parameterAsLayerList(values, "SCENES", context)
        folder = self.parameterAsFile(values, "FOLDER", context)
        return [*map(_raster_path, layers), *filter(None, [folder])]


def _raster_path(layer: Any) -> str:
    if layer.providerType() != "gdal":
        raise core.QgsProcessingException(
            f"{layer.name()} is a web layer; export the area as a GeoTIFF first."
        )
    return layer.source()


def _many_scenes() -> list[Any]:
    layers = core.QgsProcessingParameterMultipleLayers(
        "SCENES", "Scenes", QgsProcessing.TypeRaster, optional=True
    )
    return [layers, _folder("FOLDER", "Or a folder of scenes")]


class _Search(_Algorithm):
    def form(self) -> list[Any]:
        return [
            core.QgsProcessingParameterExtent("EXTENT", "Search only this extent", optional=True),
            core.QgsProcessingParameterFeatureSource(
                "AOI", "Or only these polygons", _POLYGONS, optional=True
            ),
            core.QgsProcessingParameterFeatureSource(
                "EXCLUDE", "Leave out these polygons", _POLYGONS, optional=True
            ),
            _folder("MODEL", "Model (empty for the bundled one)"),
            _text("CLASSES", "Only these classes, with commas between"),
            _number("CONFIDENCE", "Confidence (unset for the model's own)"),
            core.QgsProcessingParameterEnum("GEOMETRY", "Geometry", _GEOMETRIES, defaultValue=0),
            _flag("SINGLE_PASS", "Single pass (quicker)"),
            _text("LAYER", "Layer name", "detections"),
            core.QgsProcessingParameterFileDestination("OUTPUT", "Result", "GeoPackage (*.gpkg)"),
        ]

    def inputs(self, values: Values, context: QgsProcessingContext) -> list[str]:
        raise NotImplementedError

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        output = self.parameterAsFileOutput(values, "OUTPUT", context)
        files = {
            name: self.vectors(values, name, context)
            for name in ("AOI", "EXCLUDE", "ZONES")
            if self.parameterDefinition(name)
        }
        box = self.parameterAsExtent(values, "EXTENT", context)
        if not box.isEmpty():
            if files["AOI"]:
                raise core.QgsProcessingException("Give an extent or polygons, not both.")
            crs = self.parameterAsExtentCrs(values, "EXTENT", context)
            corners = box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()
            files["AOI"] = ",".join(
                [*map(repr, corners), *[crs.toWkt(crs.WKT_PREFERRED)] * crs.isValid()]
            )
        options = self.options(values, context) + [
            f"--{name.lower()}={path}" for name, path in files.items() if path
        ]
        if geometry := self.parameterAsEnum(values, "GEOMETRY", context):
            options.append(f"--geometry={_GEOMETRIES[geometry]}")
        figures = command.run(
            [self.name(), f"--output={output}", *options, "--", *self.inputs(values, context)],
            feedback,
        )
        if figures is None:
            return {}
        for name, count in figures["counts"].items():
            feedback.pushInfo(f"{name}: {count}")
        for layer in [figures["layer"], *[f"{figures['layer']}_zones"] * bool(files.get("ZONES"))]:
            details = QgsProcessingContext.LayerDetails(layer, context.project(), "OUTPUT")
            details.forceName = True
            context.addLayerToLoadOnCompletion(f"{output}|layername={layer}", details)
        return {"OUTPUT": output}


class Detect(_Search):
    """Finds the objects in one scene. The bundled model is for research and non-commercial use."""

    def form(self) -> list[Any]:
        return [core.QgsProcessingParameterRasterLayer("SCENE", "Scene"), *super().form()]

    def inputs(self, values: Values, context: QgsProcessingContext) -> list[str]:
        return [_raster_path(self.parameterAsRasterLayer(values, "SCENE", context))]


class Survey(_Search):
    """Finds the objects in many scenes, each once. Run it again to go on after cancelling."""

    def form(self) -> list[Any]:
        zones = core.QgsProcessingParameterFeatureSource(
            "ZONES", "Count by these zones", _POLYGONS, optional=True
        )
        return [
            *_many_scenes(),
            zones,
            _flag("PER_SCENE", "Keep scenes apart (different dates)"),
            *super().form(),
        ]

    inputs = _Algorithm.scenes


class Train(_Algorithm):
    """Trains a model on polygons or points that you drew, or on a result that you reviewed."""

    def form(self) -> list[Any]:
        shapes = [*_POLYGONS, QgsProcessing.TypeVectorPoint]
        return [
            *_many_scenes(),
            core.QgsProcessingParameterFeatureSource("LABELS", "Labels", shapes),
            core.QgsProcessingParameterField(
                "CLASS_FIELD", "Class field", None, "LABELS", optional=True
            ),
            _number("POINT_SIZE", "Object width in metres, for points"),
            core.QgsProcessingParameterFeatureSource(
                "AOI", "Where the labelling is complete", _POLYGONS, optional=True
            ),
            _flag("COMPLETE", "Every object in every scene is labelled"),
            _number("MINUTES", "Minutes to train", 10),
            _folder("MODEL", "Model to fine-tune (empty for the bundled one)"),
            _flag("FROM_SCRATCH", "Train from scratch"),
            _flag("RESUME", "Go on with a stopped run"),
            core.QgsProcessingParameterFolderDestination("OUTPUT", "Model folder"),
        ]

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        output = self.parameterAsFileOutput(values, "OUTPUT", context)
        aoi = self.vectors(values, "AOI", context)
        options = [
            f"--output={output}",
            *self.options(values, context),
            *[f"--aoi={aoi}"] * bool(aoi),
        ]
        data = [*self.scenes(values, context), self.vectors(values, "LABELS", context)]
        figures = command.run(["train", *options, "--", *data], feedback)
        if figures is None:
            return {}
        feedback.pushInfo(f"Validation mAP50: {100 * (figures['validation']['map50'] or 0):.1f}")
        return {"OUTPUT": output}
