"""An overlay has no layer until it is first shown."""

from napari_hact.viewer.layers import drawing

# Only the prostate model has a pattern map.
BREAST_TOGGLES = [toggle for toggle in drawing.TOGGLES if toggle is not drawing.PATTERNS]


def offered(dock):
    return {toggle for toggle, box in dock.toggles.boxes.items() if box.isEnabled()}


def show(dock, *toggles):
    """Tick these checkboxes, or else all of them."""
    for toggle in toggles or drawing.TOGGLES:
        dock.toggles.boxes[toggle].setChecked(True)


def visible(viewer):
    return {layer.name for layer in viewer.layers if layer.visible}
