from functools import partial

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from heta_core.ops.attention import AttentionLogits, compute_additive_logits, compute_edge_softmax
from heta_core.ops.grouped_attention import MAX_LOGIT_RANGE, compute_grouped_attention
from heta_core.ops.kernels import broadcast_to_entries, sddmm, spmm, sum_rows
from heta_core.ops.pattern import Pattern


def sample_normal_tensor(*shape):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator, dtype=torch.float64).requires_grad_()


MASK = sample_normal_tensor(6, 5).detach() > 0
MASK[2] = False
MASK[:, 3] = False
PATTERN = Pattern.from_sorted(*MASK.nonzero().T, 6, 5)
NUM_ENTRIES = len(PATTERN)
parametrize_heads = pytest.mark.parametrize("batch_shape", [(), (3,)], ids=["plain", "heads"])


def build_dense_matrix(values):
    return values.new_zeros(*values.shape[:-1], 6, 5).masked_scatter(MASK, values)


@parametrize_heads
@pytest.mark.parametrize("threshold", [0, 1000], ids=["spmm", "scatter"])
def test_kernels_equal_dense_products(batch_shape, threshold, monkeypatch):
    monkeypatch.setattr("heta_core.ops.kernels.MIN_SPMM_VALUES", threshold)
    values = sample_normal_tensor(*batch_shape, NUM_ENTRIES)
    left = sample_normal_tensor(*batch_shape, 6, 4)
    right = sample_normal_tensor(*batch_shape, 5, 4)
    torch.testing.assert_close(spmm(PATTERN, values, right), build_dense_matrix(values) @ right)
    torch.testing.assert_close(spmm(PATTERN, None, right), MASK.double() @ right)
    torch.testing.assert_close(sddmm(PATTERN, left, right), (left @ right.mT)[..., MASK])
    torch.testing.assert_close(sum_rows(PATTERN, values), build_dense_matrix(values).sum(-1))


@parametrize_heads
@pytest.mark.parametrize("check", [gradcheck, gradgradcheck])
def test_kernels_are_twice_differentiable(batch_shape, check):
    values = sample_normal_tensor(*batch_shape, NUM_ENTRIES)
    left = sample_normal_tensor(*batch_shape, 6, 2)
    right = sample_normal_tensor(*batch_shape, 5, 2)
    assert check(partial(spmm, PATTERN), (values, right))
    assert check(partial(spmm, PATTERN, None), (right,))
    assert check(partial(sddmm, PATTERN), (left, right))
    assert check(partial(sum_rows, PATTERN), (values,))
    assert check(partial(broadcast_to_entries, PATTERN), (sample_normal_tensor(*batch_shape, 6),))


def test_empty_pattern_returns_zero_output_and_gradient():
    no_indices = torch.zeros(0, dtype=torch.long)
    empty = Pattern.from_sorted(no_indices, no_indices, 6, 5)
    right = sample_normal_tensor(5, 2)
    out = spmm(empty, sddmm(empty, sample_normal_tensor(6, 2), right), right)
    assert out.shape == (6, 2)
    assert not out.any()
    assert not torch.autograd.grad(out.sum(), right)[0].any()


def compute_sparse_attention(receiver_logits, sender_logits, edge_weight):
    scores = compute_additive_logits(PATTERN, receiver_logits, sender_logits, 0.2)
    return compute_edge_softmax([AttentionLogits(PATTERN, scores, edge_weight)])[0]


def test_weighted_attention_matches_formula_and_is_twice_differentiable():
    inputs = receiver_logits, sender_logits, edge_weight = (
        sample_normal_tensor(2, 6),
        sample_normal_tensor(2, 5),
        sample_normal_tensor(NUM_ENTRIES).sigmoid(),
    )
    terms = (
        build_dense_matrix(edge_weight)
        * torch.nn.functional.leaky_relu(
            receiver_logits[..., None] + sender_logits[:, None], 0.2
        ).exp()
    )
    torch.testing.assert_close(
        compute_sparse_attention(*inputs), (terms / terms.sum(-1, keepdim=True))[:, MASK]
    )
    assert gradcheck(compute_sparse_attention, inputs)
    assert gradgradcheck(compute_sparse_attention, inputs)


def test_edge_softmax_ignores_zero_weight_edge_with_large_logit():
    pattern = Pattern.from_sorted(torch.tensor([0, 0, 0, 1]), torch.tensor([0, 1, 2, 0]), 2, 3)
    logits = AttentionLogits(
        pattern, torch.tensor([[5000.0, -900, -900, 1]]), torch.tensor([0.0, 1, 1, 0])
    )
    assert compute_edge_softmax([logits])[0].tolist() == [[0, 0.5, 0.5, 0]]


def compute_dense_attention(membership, group_index, receiver_logits, sender_logits, values):
    scores = torch.nn.functional.leaky_relu(
        receiver_logits[..., None] + sender_logits[:, None], 0.2
    )
    return (
        scores.masked_fill(membership.T[group_index] == 0, -torch.inf).softmax(-1).nan_to_num()
        @ values
    )


@pytest.mark.parametrize("num_nodes", [1, 7, 64, 101])
@pytest.mark.parametrize("logit_range", [0.0, 2.0, MAX_LOGIT_RANGE])
@pytest.mark.parametrize("threshold", [0, 512], ids=["cumsum", "triangular matmul"])
def test_grouped_attention_matches_dense_attention_in_float32(
    num_nodes, logit_range, threshold, monkeypatch
):
    monkeypatch.setattr("heta_core.ops.grouped_attention.MAX_MATMUL_CHUNKS", threshold)
    membership = (sample_normal_tensor(num_nodes, 5) > 0.3).double()
    group_index = torch.arange(num_nodes) % 5
    membership[:, 4] = 0
    receiver_logits = 3 * logit_range * sample_normal_tensor(3, num_nodes)
    sender_logits = logit_range * (5 * sample_normal_tensor(num_nodes, 3).T).sigmoid().contiguous()
    inputs = receiver_logits, sender_logits, sample_normal_tensor(3, num_nodes, 2)
    actual = compute_grouped_attention(
        membership, group_index, *(tensor.float() for tensor in inputs), 0.2
    )
    expected = compute_dense_attention(membership, group_index, *inputs)
    torch.testing.assert_close(actual.double(), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("check", [gradcheck, gradgradcheck])
def test_grouped_attention_is_twice_differentiable(check):
    attend = partial(
        compute_grouped_attention,
        (sample_normal_tensor(15, 3) > 0).double(),
        torch.arange(15) % 3,
        negative_slope=0.2,
    )
    assert check(
        attend,
        (
            sample_normal_tensor(2, 15),
            sample_normal_tensor(15, 2).T.contiguous(),
            sample_normal_tensor(2, 15, 2),
        ),
    )
