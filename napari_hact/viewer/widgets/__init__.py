"""The Qt widgets and layouts that the docks share."""
