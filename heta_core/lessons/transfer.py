"""Lesson on the transferability of edge attacks between architectures."""

from collections.abc import Iterator
from dataclasses import replace

from heta_core.attacks.structure.edge_gradient.spec import Fgsm
from heta_core.evaluation.random_baseline import evaluate_with_random_baseline
from heta_core.lessons.base import (
    F1_TIE_TOLERANCE,
    Lesson,
    LessonContext,
    LessonStep,
    Question,
    format_named_percentages,
)
from heta_core.presentation.labels import format_model_label
from heta_core.reports.graph_views import AttentionView
from heta_core.reports.run_views import ScoresView
from heta_core.studies.attention import make_similarity_table
from heta_core.studies.f1_drop import add_f1_drop, select_transfer_rows
from heta_core.studies.transfer import TransferSimilarity, summarize_transfer

ATTACK = Fgsm()
MODELS = ("hgt", "simplehgn", "rgcn", "gtn")


def generate_lesson_steps(context: LessonContext) -> Iterator[LessonStep]:
    """Compute the lesson steps that relate FGSM's transferability to edge attention similarity.

    Edge attention is min(∂loss/∂w, 0) · w for each edge weight w, not a GAT coefficient.

    Args:
        context: The graph, device and progress callback.

    Yields:
        Each lesson step, in display order.
    """
    transfer_victims = tuple(name for name in MODELS if name != ATTACK.source)
    display = context.build_display(ScoresView(victims=transfer_victims), attack=ATTACK)
    run = context.execute_attack(ATTACK)
    mean_scores = (
        evaluate_with_random_baseline(run, transfer_victims, device=context.device)
        .filter(like="micro")
        .mean()
    )
    random_drop = mean_scores["clean_micro_f1"] - mean_scores["random_micro_f1"]
    attack_drop = mean_scores["clean_micro_f1"] - mean_scores["attacked_micro_f1"]
    yield LessonStep(
        "An attack on one model, tried on others",
        f"The attacker trains its own {format_model_label(ATTACK.source)}, and flips the "
        f"{len(run.perturbation):,} edges that its gradient ranks highest (FGSM). We evaluate "
        "three other architectures on the result. As many random flips cost them "
        f"{100 * random_drop:z.1f} points.",
        Question.from_intervals(
            "How many points do the chosen flips cost them?",
            100 * attack_drop,
            [3, 10],
            "Less than 3",
            "3 to 10",
            "More than 10",
        ),
        display.report.finding,
        display,
    )

    view = AttentionView(victims=MODELS)
    display = context.build_display(view)
    attention = view.compute_victim_attention(context.graph, context.device, context.progress)
    table = make_similarity_table(context.graph, list(attention.values()))
    cosine = table.loc[table["first"] != table["second"], "similarity"].mean()
    yield LessonStep(
        "Do they rely on the same edges?",
        "A model's attention on an edge is how fast its loss rises as the edge weight decreases. "
        "The cosine between two models' attention is 1 if they rely on the same edges, and 0 if "
        "they share none.",
        Question.from_intervals(
            "What is the average cosine?",
            cosine,
            [0.25, 0.6],
            "Below 0.25",
            "0.25 to 0.6",
            "Above 0.6",
        ),
        display.report.finding,
        display,
        [r"a_e = \min\Big(\frac{\partial \mathcal L}{\partial w_e},~0\Big)\, w_e"],
    )

    study = TransferSimilarity(method=ATTACK.method, sources=MODELS, victims=MODELS)
    result, display = context.execute_study(study, "transfer")
    drops_by_source = (
        select_transfer_rows(result.table).groupby("source", sort=False)["drop"].mean()
    )
    white_box_drop = add_f1_drop(result.table[result.table["white_box"]])["drop"].mean()
    yield LessonStep(
        "Every source against every victim",
        "Now each of four models is the source in turn. Flips that overfit the source model "
        "lower its own score, but not the others'.",
        Question.from_largest_value(
            "Whose flips transfer best?",
            drops_by_source.rename(format_model_label),
            F1_TIE_TOLERANCE,
        ),
        f"{summarize_transfer(result.table, 'micro_f1')} By source: "
        f"{format_named_percentages(drops_by_source.rename(format_model_label))}. On itself (★), "
        f"a source loses "
        f"{100 * white_box_drop:.1f} points on average.",
        display,
    )

    correlation = result.summary["pearson_within_victim"][0]
    yield LessonStep(
        "Does attention similarity explain it?",
        "The edge-attention paper says that attacks transfer because models rely on the same "
        "edges. If so, a victim should lose more under a source whose attention is like its own.",
        Question.from_intervals(
            "How do similarity and F1 drop correlate, for a given victim?",
            correlation,
            [-0.3, 0.3],
            "Negatively, below −0.3",
            "Weakly or not at all",
            "Positively, above 0.3",
        ),
        f"The correlation is {correlation:z.2f}, over {result.summary['pairs'][0]} pairs and one "
        "seed. So few pairs can neither prove a link nor rule one out.",
        replace(display, keys=("similarity",)),
    )


LESSON = Lesson(
    "transfer",
    "Why attacks transfer",
    4,
    generate_lesson_steps,
    "Models that learn one task from one graph come to rely on some of the same edges. Keeping a "
    "model secret protects it only as far as it differs from the attacker's.",
    "Select the attack EA-FGSM, whose source model is an RGCN. Compare each victim's F1 drop with "
    "its similarity to RGCN under Edge attention, on the clean and on the attacked graph.",
)
