"""The layers that classifying runs on plain torch, against the libraries' own."""

import pytest
import torch
import torchvision
from torch_geometric import nn, utils

from napari_hact.backbone.resnet import ResNet18
from napari_hact.models import layers

BATCH = torch.tensor([0, 0, 0, 1, 2, 2, 2, 2])


def given_the_weights_of(theirs, ours):
    torch.manual_seed(0)
    for each in theirs.parameters():
        each.data.normal_()
    ours.load_state_dict(theirs.state_dict())
    return theirs, ours


@pytest.fixture
def x():
    return 5 * torch.randn(8, 6, generator=torch.Generator().manual_seed(0))


def test_the_layer_norm_of_each_graph(x):
    theirs, ours = given_the_weights_of(nn.LayerNorm(6), layers.GraphLayerNorm(6))
    torch.testing.assert_close(ours(x, BATCH), theirs(x, BATCH))


def test_the_batch_norm_takes_a_single_node(x):
    theirs, ours = given_the_weights_of(
        nn.BatchNorm(6, allow_single_element=True), layers.NodeBatchNorm(6)
    )
    for nodes in (x, x[:1], x[:0]):
        torch.testing.assert_close(ours(nodes), theirs(nodes))


def test_jumping_knowledge(x):
    theirs, ours = given_the_weights_of(
        nn.JumpingKnowledge("lstm", 6, 3), layers.JumpingKnowledge(6, 3)
    )
    outputs = [x, x.flip(0), x.tanh()]
    torch.testing.assert_close(ours(outputs), theirs(outputs), atol=1e-4, rtol=1e-4)


def test_softmax_and_padding(x):
    torch.testing.assert_close(layers.softmax_within(50 * x, BATCH), utils.softmax(50 * x, BATCH))
    torch.testing.assert_close(layers.padded(x, BATCH), utils.to_dense_batch(x, BATCH))


def test_the_resnet_is_torchvisions():
    theirs, ours = torchvision.models.resnet18().eval(), ResNet18().eval()
    theirs.fc = torch.nn.Identity()
    ours.load_state_dict(theirs.state_dict())
    images = torch.randn(1, 3, 50, 70)
    torch.testing.assert_close(ours(images)[-1].mean(dim=(2, 3)), theirs(images))
