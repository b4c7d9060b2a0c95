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
        evidence = []
        # What raises every logit alike speaks for no class.
        for score in logits[0] - logits.mean():
            gradients = torch.autograd.grad(score, layers, retain_graph=True)
            maps = [_heat(layer.detach(), g) for layer, g in zip(layers, gradients, strict=True)]
            levels = maps[: len(cell_layers)], maps[len(cell_layers) :]
            evidence.append(Evidence(*(torch.stack(m).mean(dim=0).cpu().numpy() for m in levels)))
    return evidence


def _heat(activations: Tensor, gradients: Tensor) -> Tensor:
    heat = (activations @ gradients.sum(dim=0)).relu()
    if len(heat) > 1:
        heat -= heat.min()
    return heat / (heat.max() + 1e-12) if len(heat) else heat
