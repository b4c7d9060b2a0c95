"""Fine-tune the encoder that both breast models share. `breast.py` runs this if it must."""

from argparse import Namespace
from pathlib import Path

from bach import CLASSES, read_cases
from common import arguments, log_every

from napari_hact.entities.stain import StainSettings
from napari_hact.images.region import Region
from napari_hact.runtime.device import choose_device
from napari_hact.runtime.weights import load_weights, save_weights
from napari_hact.training.encoder import MeanPooled, train_encoder
from napari_hact.training.loop import Schedule


def fold_folder(out: Path, left_out: int | None) -> Path:
    return out / ("all-folds" if left_out is None else f"without-fold-{left_out}")


def fitted_encoder(options: Namespace, left_out: int | None) -> MeanPooled:
    path = fold_folder(options.out, left_out) / "mean-pooled.safetensors"
    device = choose_device(options.device)
    if not path.exists():
        cases = [case for case in read_cases(options.data) if case.fold != left_out]
        normalised = (case.stages().normalised(StainSettings()) for case in cases)
        regions = [Region(region.at(1.0), region.size_um) for region in normalised]
        steps = 2400 if left_out is not None else 3000  # As many views of each image.
        schedule = Schedule(
            steps=steps, batch_size=16, learning_rate=4e-4, bfloat16=options.bfloat16
        )
        labels = [case.label for case in cases]
        path.parent.mkdir(parents=True, exist_ok=True)
        save_weights(train_encoder(regions, labels, schedule, device, log_every(30)), path)
    return load_weights(MeanPooled(len(CLASSES)), path, device)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--leave-out", type=int, help="a fold to keep for validation")
    chosen = parser.parse_args()
    fitted_encoder(chosen, chosen.leave_out)
