"""GraphGradCAM through both levels of HACT-Net."""

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from napari_hact.models.classifier import GraphNetwork
from napari_hact.models.evidence import Evidence


def graph_grad_cam(network: GraphNetwork, graph: HeteroData) -> list[Evidence]:
    """Return the evidence for each class."""
    graph = graph.clone().detach().requires_grad_("x")
    # cuDNN differentiates an LSTM only in training mode.
    with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
        logits, cell_layers, tissue_layers, _ = network(graph)
        layers = [*cell_layers, *tissue_layers]
        # What raises every logit alike speaks for no class.
        scores = logits[0] - logits.mean()
        weights = [
            [each.sum(dim=0) for each in torch.autograd.grad(score, layers, retain_graph=True)]
            for score in scores[:-1]
        ]
    # The scores sum to zero, and so do their gradients.
    weights.append([-torch.stack(each).sum(dim=0) for each in zip(*weights, strict=True)])
    evidence = []
    for of_class in weights:
        maps = [_heat(layer.detach(), each) for layer, each in zip(layers, of_class, strict=True)]
        levels = maps[: len(cell_layers)], maps[len(cell_layers) :]
        evidence.append(Evidence(*(torch.stack(m).mean(dim=0).cpu().numpy() for m in levels)))
    return evidence


def _heat(activations: Tensor, weights: Tensor) -> Tensor:
    heat = (activations @ weights).relu()
    if len(heat) > 1:
        heat -= heat.min()
    return heat / (heat.max() + 1e-12) if len(heat) else heat
