"""The napari plugin. No other package imports napari, magicgui or Qt.

`state` holds what is open, and `layers` shows it on the canvas. One `session` for each viewer
joins the two. The docks, `review`, `pipeline` and `train`, are built from `widgets` and act on
the session. Slow work runs in the threads of `worker`, so opening a dock does not wait for torch.
"""
