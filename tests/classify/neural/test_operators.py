"""The fused operators and the optimiser's kernel, against PyTorch's own."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from tallygram.classify.embedding.ragged import Ragged, by_length, offsets_of
from tallygram.classify.neural.backend import project
from tallygram.classify.neural.cnn.scorer import ConvolutionalNetwork
from tallygram.classify.neural.mlp.scorer import Perceptron
from tallygram.classify.neural.network import Network
from tallygram.classify.neural.optimiser import Optimiser
from tallygram.classify.neural.options import OPTIMISERS

texts = st.lists(st.lists(st.integers(0, 39), max_size=30), min_size=1, max_size=6)
widths = st.lists(st.integers(1, 6), min_size=1, max_size=3)


def ragged(rows):
    ids = np.array([number for row in rows for number in row], np.int64)
    values = np.random.default_rng(0).standard_normal(len(ids), np.float32)
    return Ragged(ids, offsets_of(np.array(list(map(len, rows)))), values)


def randomised(network):
    generator = torch.Generator().manual_seed(0)
    for tensor in network.parameters():
        tensor.detach().normal_(0, 0.5, generator=generator)
    return network


def gradients(scores, tensors):
    mix = torch.randn(scores.shape, generator=torch.Generator().manual_seed(1))
    found = torch.autograd.grad((scores * mix).sum(), tensors, materialize_grads=True)
    return [scores, *(gradient.to_dense() for gradient in found)]


def trained(network):
    return [tensor for tensor in network.parameters() if tensor.requires_grad]


@given(
    texts, widths, st.sampled_from([1, 5, 37]), st.sampled_from(["rand", "static", "multichannel"])
)
def test_convolution_matches_conv1d(rows, widths, filters, variant):
    network = randomised(ConvolutionalNetwork(40, 19, variant, widths, filters, 1, 3))
    table, pooled = torch.cat(network.channels, 1), []
    for row in rows:
        best = []
        for weight in network.conv1d_weights():
            width = weight.shape[2]
            padded = nn.functional.pad(table[row].T, (width, width))
            conv = nn.Conv1d(table.shape[1], filters, width, bias=False)
            best.append(torch.func.functional_call(conv, {"weight": weight}, padded).max(1).values)
        pooled.append(torch.cat(best))
    expected = network.output((torch.stack(pooled) + network.bias).relu())
    assert_close(
        gradients(network(ragged(rows)), trained(network)),
        gradients(expected, trained(network)),
        atol=1e-4,
        rtol=1e-4,
    )


@given(texts, st.sampled_from(["cnn", "mlp"]))
def test_the_path_for_a_gpu_agrees_with_the_kernels(rows, kind):
    if kind == "cnn":
        network = randomised(ConvolutionalNetwork(40, 7, "rand", (2, 4, 3), 5, 1, 3))
    else:
        network = randomised(Perceptron(40, (21, 4), "tanh", 3))
    fused = gradients(network(ragged(rows)), trained(network))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Network, "fused", False)
        plain = gradients(network(ragged(rows)), trained(network))
    assert_close(fused, plain, atol=1e-4, rtol=1e-4)


@given(texts, st.integers(1, 4))
def test_padding_never_changes_a_score(rows, layers):
    network = randomised(ConvolutionalNetwork(40, 7, "rand", (2, 3), 3, layers, 3))
    alone = torch.cat([network(ragged([row])) for row in rows])
    assert_close(network(ragged(rows)), alone, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("count", [0, 1, 32, 33, 1025])
def test_projection_is_a_linear_layer(count):
    rows, weight, bias = torch.randn(2, count, 9), torch.randn(5, 9), torch.randn(5)
    assert_close(project(rows, weight, bias), rows @ weight.T + bias)


@given(st.lists(st.integers(0, 300), max_size=60))
def test_groups_by_length_cover_every_row_within_the_budget(lengths):
    lengths = np.array(lengths, np.int64)
    groups = list(by_length(lengths, 256))
    assert sorted(row for group in groups for row in group) == list(range(len(lengths)))
    assert all(len(group) == 1 or len(group) * lengths[group].max() <= 256 for group in groups)


def descend(rule, batches, fused, l1=0.0, l2=0.0):
    network = randomised(Perceptron(40, (), "none", 18))
    start = network.table.detach().clone()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Network, "fused", fused)
        optimiser = Optimiser(network, rule, 0.01, l1, l2)
        assert isinstance(optimiser.in_torch, torch.optim.Optimizer) != fused
        for rows in batches:
            (network(ragged([rows])) - 1).square().mean().backward()
            optimiser.step()
    return network.table.detach() - start, network.bias.detach()


@pytest.mark.parametrize("rule", OPTIMISERS)
def test_each_rule_is_pytorchs_when_no_row_sits_out(rule):
    batches = [list(range(40))] * 12
    ours, theirs = (descend(rule, batches, fused, 0.01, 0.1) for fused in (True, False))
    assert_close(ours, theirs, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("rule", OPTIMISERS)
def test_a_rare_row_moves_as_far_as_under_a_dense_optimiser(rule):
    batches = ([[0]] * 400 + [[0, 1]]) * 2 + [[0]] * 100
    (ours, _), (theirs, _) = (descend(rule, batches, fused) for fused in (True, False))
    assert (ours[1] - theirs[1]).norm() < 0.05 * theirs[1].norm()
    assert not ours[2:].any()
