"""Lesson on why an attack gives an upper bound on robustness, and a certificate a lower one."""

from collections.abc import Iterator

import pandas as pd

from heta_core.attacks.base import Attack
from heta_core.attacks.structure.edge_gradient.spec import EaFgsm
from heta_core.attacks.structure.ensemble.spec import RelaxedFlip
from heta_core.evaluation.certificate import certify
from heta_core.evaluation.evaluate import score_run
from heta_core.lessons.base import F1_TIE_TOLERANCE, Lesson, LessonContext, LessonStep, Question
from heta_core.models.model_training import train
from heta_core.reports.run_views import ScoresView
from heta_core.studies.certificate import CertificateCurve

MODEL = "rgcn"
PURIFIED_MODEL = f"{MODEL}+purify"
GATED_MODEL = f"{MODEL}+gate"
TRANSFERRED_ATTACK = EaFgsm()
LARGE_RATE = 0.2


def _make_white_box_attack(model: str, rate: float) -> Attack:
    return RelaxedFlip(rate=rate).make_white_box_spec(model, seed=0)


def _generate_upper_bound_step(context: LessonContext) -> LessonStep:
    """Attack a defence without a certificate twice, within one budget."""
    white_box_attack = _make_white_box_attack(PURIFIED_MODEL, TRANSFERRED_ATTACK.rate)
    scores = pd.concat(
        score_run(
            context.execute_attack(attack),
            PURIFIED_MODEL,
            device=context.device,
            progress=context.progress,
        )
        for attack in (TRANSFERRED_ATTACK, white_box_attack)
    )
    transferred_score, white_box_score = scores["attacked_micro_f1"]
    return LessonStep(
        "An attack gives an upper bound",
        "A model's true robustness R is its lowest score over all graphs that the attacker can "
        "make. An attack tries one of them. RGCN with purification scores "
        f"{scores['clean_micro_f1'].iloc[0]:.1%} clean, and {transferred_score:.1%} under "
        f"{TRANSFERRED_ATTACK.label}, which does not know the defence. Now the attacker knows the "
        f"model and the defence, and has the same budget: {TRANSFERRED_ATTACK.rate:.0%} of the "
        "edges.",
        Question.from_intervals(
            "How does the score compare with the first attack's?",
            transferred_score - white_box_score,
            [F1_TIE_TOLERANCE, 0.1],
            "No lower",
            "Up to 10 points lower",
            "More than 10 points lower",
        ),
        f"It is {white_box_score:.1%}. The model did not change, only the attack. The true "
        f"robustness is at most {min(transferred_score, white_box_score):.1%}, and the next attack "
        "may lower that bound again.",
        context.build_display(ScoresView(victims=(PURIFIED_MODEL,)), attack=white_box_attack),
        formulas=[r"R = \min_{G' \in \mathcal{B}(G)} F_1(G') \le F_1(G_\text{attack})"],
    )


def generate_lesson_steps(context: LessonContext) -> Iterator[LessonStep]:
    """Compute the lesson steps that bound RGCN's robustness from above and from below.

    Args:
        context: The graph, device and progress callback.

    Yields:
        Each lesson step, in display order.

    Raises:
        SettingError: If the target type has no features.
    """
    graph = context.graph
    study = CertificateCurve(victims=(MODEL,))
    study.check_settings(graph)
    yield _generate_upper_bound_step(context)

    model = train(graph, GATED_MODEL, device=context.device, progress=context.progress)
    certificate = certify(model, graph)
    clean_score = certificate.clean_scores.micro_f1
    certified_score = certificate.certified_scores.micro_f1
    result, fraction_display = context.execute_study(study, "fractions")
    yield LessonStep(
        "A certificate gives a lower bound",
        "A lower bound must hold for every attack, so it needs a proof. The gate gives one: a "
        "node keeps the prediction from its own features if that is confident, and only the other "
        "nodes use RGCN. No edge and no injected node is an input of a gated prediction. The "
        f"gated model scores {clean_score:.1%} clean.",
        Question.from_fraction(
            "What fraction of the test nodes is both gated and correct?", certified_score
        ),
        f"It is {certified_score:.1%}, the certified score C. {certificate.certified_fraction:.1%} "
        "are gated, but a certificate fixes wrong predictions too. It counts every other node as "
        "misclassified, so the true robustness is at least this.",
        fraction_display,
        formulas=[
            r"C = \frac{|\{v \in V_\text{test} : v \text{ is gated and correct}\}|}"
            r"{|V_\text{test}|} \le R"
        ],
    )

    attack = _make_white_box_attack(GATED_MODEL, LARGE_RATE)
    attacked_graph = context.execute_attack(attack).attacked
    attacked_score = model.score(attacked_graph).micro_f1
    is_changed = model.predict(attacked_graph).argmax(1) != certificate.predictions
    num_changed = int(is_changed[certificate.certified_mask].sum())
    yield LessonStep(
        "The truth is between them",
        "Now the attacker knows the gated model and the test labels, and flips "
        f"{LARGE_RATE:.0%} of the edges. {certificate.certified_mask.sum():,} predictions are "
        "certified.",
        Question.from_intervals(
            "How many of those change?", num_changed, [1, 11], "None", "1 to 10", "More than 10"
        ),
        f"{num_changed:,} of them change, against {is_changed.sum() - num_changed:,} of the "
        f"others. The true robustness at this budget is from {certified_score:.1%} to "
        f"{attacked_score:.1%}. A stronger attack can only lower the upper end, and a better "
        "certificate can only raise the lower end.",
        context.build_display(ScoresView(victims=(GATED_MODEL,)), attack=attack),
        evaluated_formulas=[rf"{100 * certified_score:.1f} \le R \le {100 * attacked_score:.1f}"],
    )

    summary = result.summary
    closed_gate = summary.set_index("graph_fraction").loc[0.0]
    yield LessonStep(
        "The cost of a certificate",
        "With every node gated, both bounds equal the clean score, and the graph is unused. The "
        f"default gate changes RGCN's clean score by {-100 * summary['cost'].iloc[0]:+z.1f} "
        "points.",
        Question.from_intervals(
            "How many points of clean score does gating every node cost?",
            closed_gate["cost"],
            [0.03, 0.1],
            "Fewer than 3",
            "3 to 10",
            "More than 10",
        ),
        f"It costs {100 * closed_gate['cost']:z.1f} points, and certifies "
        f"{closed_gate['certified_micro_f1']:.1%}. The cost is what the graph adds to the "
        "features, and only that part is exposed to an attack on the graph.",
        context.execute_study(study, "trade-off")[1],
    )


LESSON = Lesson(
    "certificate",
    "Attacks and certificates",
    4,
    generate_lesson_steps,
    "Certified score ≤ true robustness ≤ score under the best attack. This certificate covers "
    "evasion with the original nodes' features unchanged. It says nothing about poisoning.",
    "Add RGCN + gate to the sidebar's victims, and raise the attack's rate as far as it goes. "
    "Which score does the gated model never fall below?",
)
