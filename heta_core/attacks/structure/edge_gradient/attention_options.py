"""The settings of random edge dropping and of the edge-attention loss in EA-FGSM and EA-PGD.

Edge attention is min(∂loss/∂w, 0) · w for edge weight w, not a GAT coefficient.
"""

from pydantic import Field

from heta_core.spec import Spec


class EdgeAttentionOptions(Spec):
    """The settings that EA-FGSM and EA-PGD add to FGSM and PGD.

    `attention_weight` (λ) weights the change in edge attention, min(∂loss/∂w, 0) · w for edge
    weight w. The gradient is summed over `samples` (K) graphs that keep each edge with probability
    `keep` (p).
    """

    attention_weight: float = Field(
        default=10.0,
        ge=0,
        le=1e6,
        title="Attention weight λ",
        description="The weight of the change in edge attention, relative to the CW loss.",
    )
    samples: int = Field(
        default=5,
        ge=1,
        le=100,
        title="Samples K",
        description="The gradient is summed over this many graphs with randomly dropped edges.",
    )
    keep: float = Field(
        default=0.9,
        gt=0,
        le=1,
        title="Keep probability p",
        description="The probability that a sample keeps an edge. 1 disables sampling.",
    )


NO_EDGE_ATTENTION = EdgeAttentionOptions(attention_weight=0, samples=1, keep=1)
