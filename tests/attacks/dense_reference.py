"""Reference EA-FGSM and EA-PGD as in the paper: dense matrices, and one flip per round."""

import math

import torch
from torch.nn import functional

from tests.graphs import make_cpu_tensors
from tests.models.dense_reference import build_dense_adjacency, compute_logits


class DenseAttack:
    def __init__(self, graph, spec, network, generator):
        self.graph = graph
        self.spec = spec
        self.network = network
        self.generator = generator
        self.embeddings = network.projection(make_cpu_tensors(graph))
        self.clean_adjacency = build_dense_adjacency(
            graph, self.embeddings[graph.schema.target].dtype
        )
        self.test_nodes = torch.tensor(graph.split.test)
        self.labels = torch.tensor(graph.labels)[self.test_nodes]
        clean = {
            name: matrix.clone().requires_grad_() for name, matrix in self.clean_adjacency.items()
        }
        attention = self.compute_dense_attention(self.compute_test_logits(clean), clean)
        self.clean_attention = {name: matrix.detach() for name, matrix in attention.items()}

    def compute_test_logits(self, adjacency):
        return compute_logits(self.spec.source, self.network, self.embeddings, adjacency)[
            self.test_nodes
        ]

    def compute_dense_attention(self, logits, adjacency):
        """Compute min(∂loss/∂A, 0) · A, the edge attention, per adjacency matrix A (Eq. 3–4)."""
        loss = functional.cross_entropy(logits, self.labels, reduction="sum")
        gradients = torch.autograd.grad(loss, adjacency, create_graph=True, materialize_grads=True)
        return {
            name: gradients[name] * (gradients[name] < -1e-12) * matrix
            for name, matrix in adjacency.items()
        }

    def compute_dense_loss(self, adjacency):
        """Compute the attack loss (Eq. 5–7).

        It is the Carlini–Wagner margin loss minus `attention_weight` times the L2 distance from the
        clean graph's `compute_dense_attention` matrices.
        """
        logits = self.compute_test_logits(adjacency)
        probabilities = logits.softmax(1)
        one_hot_labels = functional.one_hot(self.labels, logits.shape[1])
        margins = (probabilities * one_hot_labels).sum(1) - (probabilities - one_hot_labels).max(
            1
        ).values
        distance = sum(
            ((matrix - self.clean_attention[name]).square().sum() + 1e-12).sqrt()
            for name, matrix in self.compute_dense_attention(logits, adjacency).items()
        )
        return margins.relu().sum() - self.spec.attention_weight * distance

    def sample_dense_masks(self, existing):
        """Yield `spec.samples` edge masks with retention probability `spec.keep` (Eq. 10)."""
        counts = [int(matrix.sum()) for matrix in existing.values()]
        uniform_samples = torch.rand(self.spec.samples, sum(counts), generator=self.generator)
        for keep_mask in uniform_samples < self.spec.keep:
            yield {
                name: torch.ones_like(matrix).masked_scatter(matrix > 0, part.to(matrix))
                for (name, matrix), part in zip(
                    existing.items(), keep_mask.split(counts), strict=True
                )
            }

    def apply_dense_flips(self, flips):
        """Return the adjacency matrices with `flips` applied (Eq. 2)."""
        return {
            name: adjacency + (1 - 2 * adjacency) * flips[name]
            for name, adjacency in self.clean_adjacency.items()
        }

    def compute_dense_gradient(self, flips, existing):
        """Sum the gradient ∂loss/∂`flips` over the sampled edge masks (Eq. 11)."""
        flips = {name: matrix.clone().requires_grad_() for name, matrix in flips.items()}
        for mask in self.sample_dense_masks(existing):
            sample = {
                name: matrix * mask[name] for name, matrix in self.apply_dense_flips(flips).items()
            }
            self.compute_dense_loss(sample).backward(inputs=list(flips.values()))
        return {name: matrix.grad for name, matrix in flips.items()}

    def compute_allowed_mask(self, name, added):
        """Return a boolean matrix of the node pairs of relation `name` that may be flipped.

        Within one node type, self-loops and reverses of existing or `added` edges are excluded.
        """
        relation = self.graph.schema.get_relation(name)
        clean = self.clean_adjacency[name] > 0
        if relation.head != relation.tail:
            return torch.ones_like(clean)
        return clean | ~(clean.T | added.T | torch.eye(len(clean), dtype=torch.bool))

    def make_zero_flips(self):
        return {name: torch.zeros_like(matrix) for name, matrix in self.clean_adjacency.items()}

    def iter_fgsm_flips(self, num_flips):
        """Run EA-FGSM (Algorithm 1), and yield each edge flip as (relation, head, tail)."""
        flips = self.make_zero_flips()
        for _ in range(num_flips):
            gradient = self.compute_dense_gradient(flips, self.apply_dense_flips(flips))
            best = []
            for name in self.spec.threat(self.graph).relations:
                is_flipped = flips[name] > 0
                is_flippable = ~is_flipped & self.compute_allowed_mask(
                    name, is_flipped & (self.clean_adjacency[name] == 0)
                )
                value, index = gradient[name].masked_fill(~is_flippable, torch.inf).flatten().min(0)
                best.append((float(value), name, *divmod(int(index), is_flipped.shape[1])))
            _, name, head, tail = min(best)
            flips[name][head, tail] = 1
            yield name, head, tail

    def run_dense_pgd(self, budgets):
        """Run EA-PGD (Algorithm 2), and return the continuous flips before discretization."""
        flips = self.make_zero_flips()
        for step in range(1, self.spec.iterations + 1):
            gradient = self.compute_dense_gradient(flips, self.clean_adjacency)
            all_flips = torch.cat([matrix.flatten() for matrix in flips.values()])
            for name, budget in budgets.items():
                binarization_gradient = -(flips[name] - 0.5) / (all_flips - 0.5).norm()
                total_gradient = gradient[name] / self.spec.samples + binarization_gradient
                total_gradient = total_gradient * self.compute_allowed_mask(
                    name, torch.zeros_like(total_gradient, dtype=torch.bool)
                )
                step_length = self.spec.step_size * math.sqrt(budget / step)
                flips[name] = compute_exact_projection(
                    flips[name] - step_length * total_gradient / total_gradient.norm(), budget
                )
        return flips


def compute_exact_projection(values, budget):
    """Project `values` onto {x in [0, 1]: sum(x) <= `budget`} without bisection (Eq. 14)."""
    if values.clamp(0, 1).sum() <= budget:
        return values.clamp(0, 1)
    breakpoints = torch.cat([values.flatten(), values.flatten() - 1]).unique()
    sums = (values.flatten() - breakpoints[:, None]).clamp(0, 1).sum(1)
    last = int((sums > budget).sum()) - 1
    fraction = (sums[last] - budget) / (sums[last] - sums[last + 1])
    return (values - torch.lerp(breakpoints[last], breakpoints[last + 1], fraction)).clamp(0, 1)
