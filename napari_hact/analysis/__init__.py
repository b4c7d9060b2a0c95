"""The one pipeline behind the docks, the command line and the Python API."""

from napari_hact.runtime.torch_imports import prepare_torch_imports

prepare_torch_imports()
