"""Lesson on how the threat model changes the F1 drop that an attack causes."""

from collections.abc import Iterator

from heta_core.attacks.injection.heta.spec import Heta
from heta_core.errors import SettingError
from heta_core.evaluation.evaluate import evaluate
from heta_core.lessons.base import Lesson, LessonContext, LessonStep, Question
from heta_core.reports.node_views import FeaturesView
from heta_core.reports.run_views import ScoresView
from heta_core.studies.f1_drop import add_f1_drop
from heta_core.studies.threat_models import ThreatModels

UNBOUNDED_ATTACK = Heta(features="unbounded")
RANGE_ATTACK = Heta(features="range")
REALISTIC_ATTACK = Heta(features="realistic")
PREDICTED_LABELS_ATTACK = Heta(labels="predicted")


def _make_retained_drop_question(retained_fraction: float) -> Question:
    return Question.from_fraction("How much of the F1 drop remains?", retained_fraction)


def generate_lesson_steps(context: LessonContext) -> Iterator[LessonStep]:
    """Compute the lesson steps that evaluate HeTa under increasingly restrictive threat models.

    Args:
        context: The graph, device and progress callback.

    Yields:
        Each lesson step, in display order.

    Raises:
        SettingError: If the injected nodes have no features.
    """

    def compute_mean_drop(attack: Heta) -> float:
        """Compute the victims' mean micro-F1 drop in percentage points."""
        table = evaluate(
            context.execute_attack(attack), device=context.device, progress=context.progress
        )
        return 100 * add_f1_drop(table)["drop"].mean()

    run = context.execute_attack(UNBOUNDED_ATTACK)
    unbounded_drop = compute_mean_drop(UNBOUNDED_ATTACK)
    injections = [edit for edit in run.perturbation.injections if edit.features is not None]
    if not injections:
        raise SettingError("This lesson is about features, and the injected nodes here have none.")
    max_injected = max(abs(edit.dense_features).max() for edit in injections)
    max_original_feature = max(
        abs(features).max()
        for edit in injections
        if (features := context.graph.nodes[edit.node_type].features) is not None
    )
    yield LessonStep(
        "No feature constraint",
        "A threat model says what the attacker may do and know. The HeTa paper limits the new "
        "nodes and their edges, but not their features. That way the victims lose "
        f"{unbounded_drop:.1f} points here. No real node of the injected types has a value above "
        f"{max_original_feature:.3g}.",
        Question.from_intervals(
            "How large is the largest value that the attack uses?",
            max_injected / max_original_feature,
            [2, 10],
            "About as large",
            "2 to 10 times as large",
            "More than 10 times as large",
        ),
        f"It is {max_injected:.3g}. A simple range check would detect such a node.",
        context.build_display(FeaturesView(), attack=UNBOUNDED_ATTACK),
    )

    range_drop = compute_mean_drop(RANGE_ATTACK)
    yield LessonStep(
        "Within the real range",
        "Now each feature must stay between the smallest and the largest value of the real nodes. "
        f"All else is the same. Unconstrained, the victims lost {unbounded_drop:.1f} points.",
        _make_retained_drop_question(range_drop / unbounded_drop),
        f"They lose {range_drop:.1f} points. No single value stands out now, but the node may "
        "still use many more features than a real one.",
        context.build_display(ScoresView(), attack=RANGE_ATTACK),
    )

    realistic_drop = compute_mean_drop(REALISTIC_ATTACK)
    display = context.build_display(FeaturesView(), attack=REALISTIC_ATTACK)
    yield LessonStep(
        "As sparse as a real node",
        "Now an injected node must also match real ones in sparsity, norm and integer values. "
        f"Within the range alone, the victims lost {range_drop:.1f} points.",
        _make_retained_drop_question(realistic_drop / range_drop),
        f"They lose {realistic_drop:.1f} points. {display.report.finding}",
        display,
    )

    predicted_labels_drop = compute_mean_drop(PREDICTED_LABELS_ATTACK)
    yield LessonStep(
        "Without the test labels",
        "So far the attacker has read the true labels of the test nodes, as in the papers. Now it "
        "has only its own predictions. With the labels, and the range constraint, the F1 drop "
        f"was {range_drop:.1f} points.",
        _make_retained_drop_question(predicted_labels_drop / range_drop),
        f"The drop is {predicted_labels_drop:.1f} points. One attack, on one graph and with "
        f"one budget, has now given {unbounded_drop:.1f}, {range_drop:.1f}, "
        f"{realistic_drop:.1f} and {predicted_labels_drop:.1f}.",
        context.execute_study(ThreatModels())[1],
    )


LESSON = Lesson(
    "threat",
    "Why the threat model matters",
    4,
    generate_lesson_steps,
    "An attack's F1 drop means little without its threat model: what the attacker "
    "could change, and what it knew.",
    "Pin the default run as the baseline. Under All settings, which Present hides, set the feature "
    "constraint to realistic. Does any injection rate ρ restore the baseline's F1 drop?",
)
