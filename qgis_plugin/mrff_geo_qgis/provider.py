"""Registers the algorithms, and the setting that says where the command is."""

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsApplication, QgsProcessingProvider

from .algorithms import Detect, Survey, Train
from .command import SETTING


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "mrffgeo"

    def name(self) -> str:
        return "mrff-geo"

    def load(self) -> bool:
        title = "The mrff-geo program (empty to look on the PATH)"
        ProcessingConfig.addSetting(
            Setting(self.name(), SETTING, title, "", valuetype=Setting.FILE)
        )
        ProcessingConfig.readSettings()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        ProcessingConfig.removeSetting(SETTING)

    def loadAlgorithms(self) -> None:
        for algorithm in (Detect, Survey, Train):
            self.addAlgorithm(algorithm())


class Plugin:
    def initProcessing(self) -> None:
        self.provider = Provider()
        QgsApplication.processingRegistry().addProvider(self.provider)

    initGui = initProcessing

    def unload(self) -> None:
        QgsApplication.processingRegistry().removeProvider(self.provider)
