"""Caption sentences that state which model a view shows under poisoning.

The victims are retrained once, on the attacked graph. A view of other graphs, such as an earlier
step or the graph without one edit, would need a training for each, and shows a fixed model instead.
"""

from heta_core.explain.replay import Replay
from heta_core.presentation.captions import describe_run_threat_model


def describe_clean_model_curves(replay: Replay) -> str:
    """State which models a chart over the attack steps shows.

    Args:
        replay: The attack result and the victim models.

    Returns:
        A sentence followed by a space, or "" under evasion.
    """
    if replay.mode == "evasion":
        return ""
    return "The curves show the clean models: poisoning would need a training per step. "


def describe_step_curve(replay: Replay) -> str:
    """Write the caption of a chart over the attack steps, which always shows the clean models.

    Args:
        replay: The attack result and the victim models.

    Returns:
        The threat model of evasion. Under poisoning, the reason for that precedes it.
    """
    return describe_clean_model_curves(replay) + describe_run_threat_model(replay.run, "evasion")


def describe_replay_models(replay: Replay) -> str:
    """State which models predict in each frame of a replay.

    Args:
        replay: The attack result and the victim models.

    Returns:
        A sentence followed by a space, or "" under evasion.
    """
    if replay.mode == "evasion":
        return ""
    return (
        "The last step shows the poisoned models. Earlier steps and the edge attention show the "
        "clean models: poisoning would need a training per step. "
    )


def describe_fixed_model(replay: Replay, on_attack: bool = True) -> str:
    """State which model predicts after an edit is reverted or added.

    Args:
        replay: The attack result and the victim models.
        on_attack: Whether the edits start from the attacked graph instead of the clean one.

    Returns:
        Sentences followed by a space, or "" under evasion.
    """
    if replay.mode == "evasion":
        return ""
    return (
        f"This shows the {'poisoned' if on_attack else 'clean'} model with its weights fixed, and "
        "so no edit's effect on training: that would need a training per edit. "
    )
