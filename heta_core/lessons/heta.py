"""Lesson on HeTa's algorithm, which evaluates each equation with the values of one attack."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from heta_core.attacks.injection.heta.loss import KL_SMOOTHING
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.run import Run
from heta_core.evaluation.evaluate import evaluate
from heta_core.explain import feature_comparison
from heta_core.explain.heta_trace import HetaTrace, compute_heta_trace
from heta_core.explain.node_selection import count_incident_edits
from heta_core.explain.replay import Replay
from heta_core.graph.identifiers import format_node_key
from heta_core.lessons.base import (
    F1_TIE_TOLERANCE,
    Lesson,
    LessonContext,
    LessonStep,
    Question,
    format_named_percentages,
)
from heta_core.models.base import HIDDEN_CHANNELS
from heta_core.presentation.labels import format_model_label
from heta_core.reports.graph_views import RelationsView, ScheduleView
from heta_core.reports.node_views import FeaturesView
from heta_core.reports.run_views import ScoresView, StepsView
from heta_core.reports.subgraph_views import SubgraphView
from heta_core.studies.f1_drop import add_f1_drop

ATTACK = Heta()
MAX_VECTOR_ENTRIES = 4


def _format_vector(values: Iterable[float], format_spec: str = "z.2f") -> str:
    """Format the first `MAX_VECTOR_ENTRIES` values as a LaTeX tuple."""
    entries = [format(value, format_spec) for value in values]
    ellipsis = [r"\dots"] if len(entries) > MAX_VECTOR_ENTRIES else []
    return f"({r',~'.join(entries[:MAX_VECTOR_ENTRIES] + ellipsis)})"


def _build_surrogate_step(context: LessonContext, trace: HetaTrace) -> LessonStep:
    """Build the lesson step that explains the surrogate and relation weights μ (Eqs. 3 to 5)."""
    graph = context.graph
    mu = pd.Series(trace.mu, graph.schema.relation_names)
    target_nodes = graph.nodes[graph.schema.target]
    mixture = " + ".join(rf"{weight:.2f}\,\hat A_{{{n}}}" for n, weight in enumerate(trace.mu, 1))
    return LessonStep(
        "A surrogate learns which relations matter",
        "The attacker cannot see the victims, so it trains a small model of its own. That model "
        "projects every node into one space, mixes the relations with learned weights μ, and "
        "classifies the result.",
        Question.from_largest_value("Which relation gets the largest weight?", mu),
        "; ".join(
            f"Relation {n}, {name}, gets {mu[name]:.2f}" for n, name in enumerate(mu.index, 1)
        )
        + ".",
        context.build_display(RelationsView(victims=ATTACK.victims), "mu"),
        [
            r"h_v^0 = \mathrm{Projector}(h_v) \quad (3)",
            r"H^l = \sigma\Big[\Big(\sum_r \mu_r \hat A_r\Big) H^{l-1}\Big] \quad (4)",
            r"Y = \mathrm{Classifier}\big((1-\alpha) H^L + \alpha H^0\big) \quad (5)",
        ],
        [
            rf"h_v \in \mathbb R^{{{target_nodes.num_features or target_nodes.count}}} \mapsto "
            rf"h_v^0 \in \mathbb R^{{{HIDDEN_CHANNELS}}} \quad (3)",
            rf"H^l = \sigma\big[({mixture})\,H^{{l-1}}\big] \quad (4)",
            rf"Y = \mathrm{{Classifier}}\big({1 - trace.alpha:g}\,H^{{{graph.schema.num_layers}}} "
            rf"+ "
            rf"{trace.alpha:g}\,H^0\big) \quad (5)",
        ],
    )


def _build_schedule_step(context: LessonContext, trace: HetaTrace) -> LessonStep:
    """Build the lesson step that explains how each attack step selects a relation (Eq. 6)."""
    names = context.graph.schema.relation_names
    top_index = int(trace.mu.argmax())
    next_mu = trace.mu / np.where(np.arange(len(names)) == top_index, ATTACK.beta, 1)
    weights_text = ", ".join(
        f"{name} {weight:.2f}" for name, weight in zip(names, trace.mu, strict=True)
    )
    counts = np.bincount(trace.schedule.argmax(1), minlength=len(names))
    return LessonStep(
        "One relation at each step",
        f"The weights are {weights_text}. Step 1 attacks the relation with the largest, and "
        f"that weight is then divided by β = {ATTACK.beta:g}.",
        Question.from_largest_value(
            "Which relation does step 2 attack?", pd.Series(next_mu, names)
        ),
        f"Step 2 attacks {names[next_mu.argmax()]}. The {len(trace.schedule)} steps go to: "
        f"{', '.join(f'{name} {n}' for name, n in zip(names, counts, strict=True))}.",
        context.build_display(ScheduleView()),
        [r"r^m = \arg\max_r \mu_r^m, \qquad \mu_{r^m}^{m+1} = \mu_{r^m}^m / \beta \quad (6)"],
        [
            rf"r^1 = \arg\max {_format_vector(trace.mu)} = {top_index + 1}, \qquad "
            rf"{trace.mu[top_index]:.2f} / {ATTACK.beta:g} = {next_mu[top_index]:.2f} \quad (6)",
            rf"r^2 = \arg\max {_format_vector(next_mu)} = {next_mu.argmax() + 1}",
        ],
    )


def _build_loss_step(context: LessonContext, run: Run, trace: HetaTrace) -> LessonStep:
    """Build the lesson step that explains the attack loss (Eqs. 7, 8 and 10)."""
    (initial, final) = trace.losses[[0, -1]]
    num_test_nodes = len(run.graph.split.test)
    remaining_fraction = final.sum() / initial.sum()
    rate_percent = 100 * ATTACK.rate
    return LessonStep(
        "The loss measures the surrogate's remaining margin",
        "The first term is each test node's margin for its true class c, or 0 if it is "
        "misclassified. The second keeps lowering that class's probability; we sum it instead of "
        f"averaging once the surrogate is below {ATTACK.saturation:.0%} of its clean accuracy. The "
        f"attacker lowers both with {run.perturbation.num_injected_nodes} new nodes, "
        f"{rate_percent:g}% of the graph.",
        Question.from_fraction("How much of the loss is left at the end?", remaining_fraction),
        f"{remaining_fraction:.0%} of Eq. 7 is left. The sums run over {num_test_nodes:,} test "
        f"nodes, and the probabilities are softened by a temperature of {trace.temperature:.1f}, "
        "so that confident nodes still have a gradient. "
        "The chart shows the surrogate's score after each step.",
        context.build_display(StepsView(victims=("surrogate",)), attack=ATTACK),
        [
            r"\mathcal L_{atk} = \mathcal L_{cw} + \mathcal L_{kl} \quad (7)",
            r"\mathcal L_{cw} = \sum_v \max\big(p_{v,c} - \max_{y \ne c} p_{v,y},~0\big) \quad (8)",
            rf"\mathcal L_{{kl}} = \frac{{1}}{{|V|}} \sum_v "
            rf"\max({KL_SMOOTHING:g} + \ln p_{{v,c}},~0)^2 \quad (10)",
        ],
        [
            rf"\text{{{stage}:}}\quad \mathcal L_{{atk}} = \underbrace{{{cw:.1f}}}_{{(8)}} + "
            rf"\underbrace{{{kl:.1f}}}_{{(10)}} = {cw + kl:.1f} \quad (7)"
            for stage, (cw, kl) in (("clean", initial.round(1)), ("attacked", final.round(1)))
        ],
    )


def _build_generator_step(context: LessonContext, run: Run, trace: HetaTrace) -> LessonStep:
    """Build the lesson step that explains the generator of injected features (Eq. 11)."""
    graph = run.graph
    node_type = trace.injected_node[0]
    feature_vector = feature_comparison.get_feature_matrix(run.attacked, node_type)[
        [trace.injected_node[1]]
    ].toarray()[0]
    num_nonzero = np.count_nonzero(feature_vector)
    median_nonzero = feature_comparison.compute_median_nonzeros(graph, node_type)
    display = context.build_display(
        FeaturesView(node=format_node_key(trace.injected_node)), attack=ATTACK
    )
    return LessonStep(
        "A generator makes each injected node's features",
        "A small network turns the injected node's embedding, plus the mean of its neighbours, "
        "into features. It is trained to lower the attack's loss. Each value must stay within "
        f"the range of the real nodes. The median {node_type} has {median_nonzero:,} non-zero "
        f"features of {len(feature_vector):,}.",
        Question.from_intervals(
            f"How many does the first injected {node_type} have?",
            num_nonzero / max(median_nonzero, 1),
            [0.5, 2],
            "Less than half as many",
            "About as many",
            "More than twice as many",
        ),
        display.report.finding,
        display,
        [r"x_{in}^m = f_g\big(x_{in}^{m-1} + x_{neighbor}^{m-1}\big) \quad (11)"],
        [
            rf"x_{{neighbor}} = \tfrac{{1}}{{{len(trace.neighbor_nodes)}}} \sum_j h_j^0 = "
            rf"{_format_vector(trace.neighbor_mean)} \in \mathbb R^{{{HIDDEN_CHANNELS}}}",
            rf"f_g(x_{{in}} + x_{{neighbor}}) \mapsto {_format_vector(feature_vector)} "
            rf"\in \mathbb R^{{{len(feature_vector)}}} \quad (11)",
        ],
    )


def _build_edge_step(context: LessonContext, run: Run, trace: HetaTrace) -> LessonStep:
    """Build the lesson step that explains the gradient-based selection of edges (Eq. 12)."""
    replay = Replay.from_run(run, "surrogate", device=context.device)
    neighbor_type = trace.neighbor_nodes[0][0]
    neighbor_ids = [index for _, index in trace.neighbor_nodes]
    misclassified = replay.newly_misclassified_mask["surrogate"]
    adjacent = replay.clean_correct_mask["surrogate"] & (count_incident_edits(replay) > 0)
    return LessonStep(
        "The gradient picks its edges",
        f"Each injected node may have K = {len(neighbor_ids)} edges. It takes those "
        "with the steepest gradient g. The paper ranks them by its magnitude; our default keeps "
        "its sign, and weights it by the neighbour's degree d. The injected nodes are adjacent "
        f"to {adjacent.sum():,} test nodes that the surrogate classified correctly.",
        Question.from_fraction(
            "How many of those does it now misclassify?",
            (misclassified & adjacent).sum() / max(adjacent.sum(), 1),
        ),
        f"{(misclassified & adjacent).sum():,} of them, and "
        f"{(misclassified & ~adjacent).sum():,} more that have no injected neighbour: "
        f"messages propagate {run.graph.schema.num_layers} hops. The formula gives the "
        "gradients of the first injected node's edges, and the median over all "
        f"{len(trace.edge_gradients):,} {neighbor_type} nodes. A negative one lowers the loss.",
        context.build_display(
            SubgraphView(node=format_node_key(trace.injected_node), beyond=0), attack=ATTACK
        ),
        [
            r"g = \big[\partial \mathcal L_{cw} / \partial A'_r\big]_{:,j}",
            r"\text{paper:}~~[A'_r]_{:,j} = \operatorname{topK}\{|g|\} \quad (12)",
            r"\text{this run:}~~[A'_r]_{:,j} = \operatorname{topK}\{-g \odot d\}",
        ],
        [
            r"g_{\text{selected}} = "
            + _format_vector(np.sort(trace.edge_gradients[neighbor_ids]), "z.3f"),
            rf"\operatorname{{median}}(g) = {np.median(trace.edge_gradients):z.3f}",
        ],
    )


def _build_victim_step(context: LessonContext, run: Run) -> LessonStep:
    """Build the lesson step on evaluating the victim models without retraining (Eq. 13)."""
    display = context.build_display(ScoresView(), attack=ATTACK)
    table = add_f1_drop(evaluate(run, device=context.device))
    table = table.set_index(table["victim"].map(format_model_label))
    worst = table["drop"].idxmax()
    clean_f1, attacked_f1 = 100 * table.loc[worst, ["clean_micro_f1", "attacked_micro_f1"]]
    return LessonStep(
        "The victims are evaluated on the attacked graph",
        "Four models were trained on the clean graph and frozen. The attacker saw none of them.",
        Question.from_largest_value(
            "Which has the largest F1 drop?", table["drop"], F1_TIE_TOLERANCE
        ),
        f"F1 drop in points: {format_named_percentages(table['drop'])}. {display.report.finding}",
        display,
        [r"\hat Y = f_{target}(\mathcal A', \mathcal F') \quad (13)"],
        [
            rf"F_1\big(f_\text{{{worst}}}(\mathcal A, \mathcal F)\big) = {clean_f1:.1f}, \quad "
            rf"F_1\big(f_\text{{{worst}}}(\mathcal A', \mathcal F')\big) = {attacked_f1:.1f}"
        ],
    )


def generate_lesson_steps(context: LessonContext) -> Iterator[LessonStep]:
    """Run HeTa with its default settings, and compute one lesson step per stage of the algorithm.

    Args:
        context: The graph, device and progress callback.

    Yields:
        Each lesson step, in display order.
    """
    run = context.execute_attack(ATTACK)
    trace = compute_heta_trace(run, context.device)
    yield _build_surrogate_step(context, trace)
    yield _build_schedule_step(context, trace)
    yield _build_loss_step(context, run, trace)
    yield _build_generator_step(context, run, trace)
    yield _build_edge_step(context, run, trace)
    yield _build_victim_step(context, run)


LESSON = Lesson(
    "heta",
    "HeTa step by step",
    6,
    generate_lesson_steps,
    "HeTa needs only its own surrogate: μ picks the relation, a generator the features, and the "
    "gradient the edges. The equations carry the paper's numbers (Wang et al., IJCAI 2025).",
    "Drag ρ, K and β in turn. Predict each change of the victims' scores before you release the "
    "slider, and compare it with the response curve above the slider.",
)
