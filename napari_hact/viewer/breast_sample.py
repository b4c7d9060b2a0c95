"""The breast sample. Its licence is not the package's, so it is downloaded when asked for."""

from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QProgressDialog

from napari_hact.runtime.errors import CancelledError, HactError
from napari_hact.runtime.files import cache_folder
from napari_hact.viewer.state.reader import (
    NOTE,
    PIXEL_SIZE_FROM_FILE,
    PIXEL_SIZE_ORIGIN,
    LayerData,
    image_layer,
)

# As the HACT-Net authors publish it with their library.
URL = (
    "https://raw.githubusercontent.com/BiomedSciAI/histocartography/"
    "5ec422092adbc2aae2cde3dbcbd4b28dca6685e2/docs/_static/283_dcis_4.png"
)
SHA256 = "06cd24f62aadbb1bf8e9c8d5accfc06ec418de005d301e85e31e72876c10af54"
MPP = 0.5
"""The file gives none. BRACS was scanned at 0.25, but the nuclei here are half as many pixels."""
CREDIT = "DCIS from BRACS (Brancati et al., 2022), CC BY-NC 4.0."
_NAME = "BRACS_283_DCIS_4.png"
_TIMEOUT_SECONDS, _UNNOTICED_SECONDS = 15, 0.1


def breast_layers() -> list[LayerData]:
    """This is napari's sample hook. It must return the layers, so a dialog waits for them."""
    pixels, options, kind = image_layer(_waited_for() if QApplication.instance() else _fetched())
    options |= {"name": "Breast sample (BRACS)", "scale": (MPP, MPP), "units": ("µm", "µm")}
    options["metadata"] |= {
        NOTE: CREDIT,
        PIXEL_SIZE_FROM_FILE: (MPP, MPP),
        PIXEL_SIZE_ORIGIN: "estimated",
    }
    return [(pixels, options, kind)]


def _waited_for() -> Path:
    # In a thread of its own, a stalled download holds up neither the networks nor the saving.
    thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="napari-hact download")
    download = thread.submit(_fetched)
    thread.shutdown(wait=False)
    if not wait([download], _UNNOTICED_SECONDS).done:
        text = "Getting the breast sample (1 MB) from GitHub…"
        dialog = QProgressDialog(text, "Cancel", 0, 0, QApplication.activeWindow())
        dialog.setWindowTitle("HACT")
        dialog.canceled.connect(dialog.reject)
        timer = QTimer(dialog)
        timer.timeout.connect(lambda: download.done() and dialog.accept())
        timer.start(20)
        dialog.exec()
        timer.stop()
        dialog.deleteLater()
    if not download.done():
        raise CancelledError("The download of the breast sample was cancelled.")
    return download.result()


def _fetched() -> Path:
    """A cached copy with the right checksum needs no network."""
    import pooch
    from requests import RequestException

    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    folder = cache_folder() / "samples"
    try:
        return Path(pooch.retrieve(URL, SHA256, _NAME, folder, downloader=downloader))
    except RequestException as error:
        answer = error.response
        raise HactError(
            "The breast sample could not be downloaded: "
            + ("GitHub cannot be reached. " if answer is None else f"error {answer.status_code}. ")
            + "Check your connection, or open an image of your own."
        ) from error
    except ValueError as error:
        raise HactError(
            "The download is not the breast sample, so it was discarded. "
            "Your network may want you to sign in, or may block GitHub."
        ) from error
