"""GraphGradCAM, GraphGradCAM++ and GNNExplainer, through both levels of HACT-Net."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn import functional

from napari_hact.graphs.tensors import ASSIGNMENT, GraphTensors
from napari_hact.models.evidence import Evidence, Explainer
from napari_hact.models.layers import aggregate
from napari_hact.models.network import GraphNetwork, Output
from napari_hact.runtime.progress import Progress, silent
from napari_hact.runtime.triton import bind_triton

_MASK_STEPS = 100
_MASK_START = 0.25
_MASK_STEEPNESS = 10


def explain(
    network: GraphNetwork,
    graph: GraphTensors,
    explainer: Explainer | None,
    progress: Progress = silent,
    output: Output | None = None,
) -> dict[int, Evidence]:
    """The evidence by the class's index. GNNExplainer explains only the predicted class.

    A graph of tiles gets none, as its network's attention is its explanation. An
    `output` from `traced` saves running the network again.
    """
    if explainer is None or "tile" in graph.node_types:
        return {}
    with _differentiating():
        if explainer == "gnnexplainer":
            return _node_masks(network, graph, progress)
        weigh = _plus_plus if explainer == "gradcam++" else _summed
        return _class_activations(output or traced(network, graph), graph, weigh)


def traced(network: GraphNetwork, graph: GraphTensors) -> Output:
    """The network's output, with what it takes to differentiate it."""
    inputs = GraphTensors.of(graph)
    for kind in inputs.node_types:
        inputs[kind].x = graph[kind].x.detach().requires_grad_()
    with _differentiating():
        return network(inputs)


@contextmanager
def _differentiating() -> Iterator[None]:
    # cuDNN differentiates an LSTM only in training mode.
    with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
        yield


def _evidence(
    graph: GraphTensors, output: Output, cells: Tensor | None, tissue: Tensor | None
) -> Evidence:
    """Nuclei that the network does not read have none. Unread superpixels show their nuclei's."""
    if tissue is not None and output.density is not None:
        # A superpixel speaks as loudly as it has nuclei, so they share in what it says.
        if cells is not None:
            cell, superpixel = graph[ASSIGNMENT].edge_index
            cells = _scaled(cells.index_add(0, cell, tissue[superpixel], alpha=2))
        tissue = tissue * output.density
        tissue = tissue / (tissue.max() + 1e-12)
    if cells is None:
        cells = graph["cell"].x.new_zeros(len(graph["cell"].x))
    if tissue is None:
        (cell, superpixel), count = graph[ASSIGNMENT].edge_index, len(graph["tissue"].x)
        tissue = _scaled(aggregate(cells[cell, None], superpixel, count, "mean")[:, 0])
    return Evidence(cells.cpu().numpy(), tissue.cpu().numpy())


def _class_activations(
    output: Output, graph: GraphTensors, weigh: Callable[[Tensor, Tensor], Tensor]
) -> dict[int, Evidence]:
    logits, cell_layers, tissue_layers, *_ = output
    layers = [*cell_layers, *tissue_layers]
    # What raises every logit alike speaks for no class.
    scores = logits[0] - logits.mean()
    gradients = [torch.autograd.grad(score, layers, retain_graph=True) for score in scores[:-1]]
    # The scores sum to zero, and so do their gradients.
    gradients.append(tuple(-torch.stack(each).sum(dim=0) for each in zip(*gradients, strict=True)))
    evidence, activations = {}, [layer.detach() for layer in layers]
    for index, of_class in enumerate(gradients):
        maps = [
            _scaled((a @ weigh(a, g)).relu()) for a, g in zip(activations, of_class, strict=True)
        ]
        levels = maps[: len(cell_layers)], maps[len(cell_layers) :]
        evidence[index] = _evidence(
            graph, output, *(torch.stack(each).mean(dim=0) if each else None for each in levels)
        )
    return evidence


def _summed(_: Tensor, gradients: Tensor) -> Tensor:
    return gradients.sum(dim=0)


def _plus_plus(activations: Tensor, gradients: Tensor) -> Tensor:
    # A mean over many nodes gives tiny gradients, which a usual epsilon would swamp.
    squares = gradients**2
    divisor = 2 * squares + (activations * squares * gradients).sum(dim=0)
    alpha = torch.where(divisor != 0, squares / divisor, 0)
    return (alpha * gradients.relu()).sum(dim=0)


def _scaled(heat: Tensor) -> Tensor:
    if len(heat) > 1:
        heat = heat - heat.min()
    return heat / (heat.max() + 1e-12) if len(heat) else heat


def _node_masks(
    network: GraphNetwork, graph: GraphTensors, progress: Progress
) -> dict[int, Evidence]:
    """Fade as many nodes' features as can be faded before the class changes."""
    output = network(graph)
    original = output.logits[0].detach().softmax(dim=0)
    label, counts = original.argmax(), [len(graph[kind].x) for kind in ("cell", "tissue")]
    doubt = torch.special.entr(original).sum() / math.log(len(original))
    weights = original.new_full([sum(counts)], _MASK_START, requires_grad=True)
    bind_triton()
    optimiser = torch.optim.Adam([weights], lr=0.01, weight_decay=5e-4)
    masked, kept = GraphTensors.of(graph), original.new_ones(sum(counts))
    for step in range(_MASK_STEPS):
        progress("Explaining", step / _MASK_STEPS)
        odds = _MASK_STEEPNESS * weights
        mask = odds.sigmoid()
        for kind, part in zip(("cell", "tissue"), mask.split(counts), strict=True):
            masked[kind].x = graph[kind].x * part[:, None]
        logits = network(masked).logits[0]
        if logits.argmax() != label:
            break
        kept = mask.detach()
        hard, soft = (functional.cross_entropy(logits, target) for target in (label, original))
        entropy = (functional.softplus(odds) - odds * mask).mean()
        # A mean: with the paper's sum over thousands of nodes, every one of them fades.
        size = sum(part.sum() / max(len(part), 1) for part in mask.split(counts))
        loss = 10 * (doubt * hard + (1 - doubt) * soft) + size + 0.1 * entropy
        (weights.grad,) = torch.autograd.grad(loss, weights)
        optimiser.step()
    # If the class holds to the end, every mask is faint, but some are far fainter than others.
    levels = zip(kept.split(counts), (output.cell_layers, output.tissue_layers), strict=True)
    masks = (_scaled(each) if is_read else None for each, is_read in levels)
    return {int(label): _evidence(graph, output, *masks)}
