"""Early stopping and retries with growing budgets, which limit a targeted attack's edits."""

from collections.abc import Callable, Iterator, Sequence

from torch import Tensor

from heta_core.attacks.criterion import Criterion
from heta_core.attacks.pruning import PerturbationScorer, prune_perturbation
from heta_core.graph import Perturbation
from heta_core.progress import Progress, iter_with_progress


def iter_steps_until_success[Step](
    steps: Sequence[Step],
    criterion: Criterion,
    get_target_logits: Callable[[], Tensor],
    progress: Progress,
) -> Iterator[tuple[int, Step, Progress]]:
    """Iterate over the steps of an attack, and stop early once a targeted attack has succeeded.

    Args:
        steps: The parameters of each step, such as its number of edits.
        criterion: The success criterion.
        get_target_logits: Returns the current logits of `criterion.nodes`, shape [..., num_nodes,
            num_classes]. It is called after each step, and only if the attack is targeted.
        progress: The callback of the entire loop.

    Yields:
        The step number, from 1, the item of `steps`, and the step's progress callback.
    """
    for step_number, (step, sub_progress) in enumerate(iter_with_progress(steps, progress), 1):
        yield step_number, step, sub_progress
        if criterion.is_targeted and criterion.is_satisfied(get_target_logits()):
            return


def retry_attack_until_success[Attempt](
    attempts: Sequence[Attempt],
    ensemble: PerturbationScorer,
    run_attempt: Callable[[Attempt, Progress], Perturbation],
    progress: Progress,
) -> Perturbation:
    """Restart a targeted attack that has no valid intermediate result, until it succeeds.

    Args:
        attempts: The parameters of each attempt, such as its budget. At least one.
        ensemble: The surrogates that evaluate each attempt.
        run_attempt: Attacks the clean graph with one item of `attempts`.
        progress: The callback of the entire loop.

    Returns:
        The pruned perturbation of the first successful attempt, or of the last if none succeeds.
    """
    for attempt, sub_progress in iter_with_progress(attempts, progress):
        perturbation = run_attempt(attempt, sub_progress)
        if ensemble.criterion.is_satisfied(ensemble.compute_perturbed_logits(perturbation)):
            break
    return prune_perturbation(ensemble, perturbation)
