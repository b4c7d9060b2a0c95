"""Files that other tools read and write."""

from napari_hact.runtime.torch_imports import prepare_torch_imports

prepare_torch_imports()
