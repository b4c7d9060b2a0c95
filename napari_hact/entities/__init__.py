"""From pixels to things: tissue, stains, nuclei and tissue regions."""

from napari_hact.runtime.torch_imports import prepare_torch_imports

prepare_torch_imports()
