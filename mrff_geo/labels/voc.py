"""Pascal VOC: one XML file for each image."""

from pathlib import Path
from xml.etree import ElementTree

from ..errors import LabelError
from .images import Images
from .table import IGNORED, OBJECT, Notes, Source, box_row

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(paths: list[Path], images: Images, notes: Notes) -> list[Source]:
    source = Source(str(paths[0].parent), "Pascal VOC")
    for path in paths:
        try:
            root = ElementTree.parse(path).getroot()
        except (ElementTree.ParseError, OSError, ValueError, LookupError) as error:
            raise LabelError(
                f"{path} is not well-formed XML ({error}); mend or remove it."
            ) from error
        if root.tag.rpartition("}")[2].lower() != "annotation":
            continue  # a vendor's metadata
        image = images.find(path.stem, path) or images.find(root.findtext("{*}filename", ""), path)
        if image is None:
            notes.add("Label files with no image, skipped", path.name)
            continue
        rows = source.rows.setdefault(image, [])
        for number, item in enumerate(root.findall("{*}object"), 1):
            corners = [item.findtext(f"{{*}}bndbox/{{*}}{corner}") for corner in _CORNERS]
            role = IGNORED if item.findtext("{*}difficult", "").strip() == "1" else OBJECT
            name, where = item.findtext("{*}name", ""), f"{path.name} object {number}"
            rows.append(box_row(name, corners, where, role, notes))
    return [source]
