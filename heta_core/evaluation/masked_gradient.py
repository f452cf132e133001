"""The warning for a user's defence whose gradients the white-box attacks cannot use."""

import pandas as pd

from heta_core.defences.defended_network import DefendedNetwork
from heta_core.evaluation.flags import Flag
from heta_core.models.registry import get_model_label
from heta_core.models.trained_model import TrainedModel

MASKED_GRADIENT_COLUMN = "masked_gradient"


def describe_masked_gradient(model: TrainedModel) -> str:
    """Name the inputs for which a model's user-defined defences have no usable gradient.

    Args:
        model: A trained victim, with any defences.

    Returns:
        A phrase such as "the edges of cites", or an empty string.
    """
    phrases = (
        module.masking.describe_inputs()
        for module in model.network.modules()
        if isinstance(module, DefendedNetwork)
    )
    return " and ".join(dict.fromkeys(filter(None, phrases)))


def list_masked_gradient_flags(table: pd.DataFrame) -> list[Flag]:
    """List a warning for each victim whose defence masks its gradient.

    Args:
        table: Scores by `victim`. Its column `MASKED_GRADIENT_COLUMN`, if it has one, holds the
            results of `describe_masked_gradient`.

    Returns:
        The flags, in the order of the rows.
    """
    phrases = table.get(MASKED_GRADIENT_COLUMN, ())
    phrase_by_victim = {
        victim: phrase for victim, phrase in zip(table["victim"], phrases, strict=False) if phrase
    }
    return [
        Flag(
            victim,
            "masked-gradient",
            f"{get_model_label(victim)} has no usable gradient for {phrase}. The white-box attacks "
            "used the undefended model's gradient instead, so a high score does not show "
            "robustness.",
        )
        for victim, phrase in phrase_by_victim.items()
    ]
