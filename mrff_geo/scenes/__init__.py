"""The one scene reader: what a raster holds, where it lies, and its pixels as a model wants them."""
