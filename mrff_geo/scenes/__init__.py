"""The one scene reader: what a raster holds, where it lies, and its pixels for a model."""
