"""What the plugin shows on napari's canvas: outlines, a result's overlays, and a scan's map."""
