"""The napari front: the only package that imports napari, magicgui or Qt."""
