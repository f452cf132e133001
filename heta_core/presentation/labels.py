"""Display labels, colors and markers of metrics, models and attacks."""

from typing import Any, Literal

from heta_core.attacks.registry import ATTACKS
from heta_core.models.defence import DEFENCES, get_defence_key
from heta_core.models.registry import MODELS, get_model_key, get_model_label
from heta_core.plotting import palette
from heta_core.validation_messages import FRACTION_SETTINGS

Metric = Literal["micro_f1", "macro_f1"]
METRIC_LABELS = {"micro_f1": "Micro-F1", "macro_f1": "Macro-F1"}


def format_drop_title(metric: str) -> str:
    """Format the title of an axis that shows an F1 drop.

    Args:
        metric: "micro_f1" or "macro_f1".

    Returns:
        A title such as "Micro-F1 drop (points)".
    """
    return f"{METRIC_LABELS[metric]} drop (points)"


def format_model_label(name: str) -> str:
    """Return the display label of a model, or of the learned relation weights.

    Args:
        name: A model name, or "mu".

    Returns:
        The human-readable name, such as "RGCN".
    """
    return "Learned μ" if name == "mu" else get_model_label(name)


def format_column_value(column: str, value: Any) -> str:
    """Format one value of a result column for display.

    Args:
        column: The column's name, which selects the format.
        value: The value.

    Returns:
        The label of a model or attack, a rate as a percentage, or otherwise the value as text.
    """
    if column in ("source", "victim", "first", "second"):
        return format_model_label(value)
    if column == "attack":
        return ATTACKS[value].label
    if column in FRACTION_SETTINGS:
        return f"{100 * value:g}%"
    return f"{value:g}" if isinstance(value, float) else str(value)


def get_model_style(name: str) -> tuple[str, int]:
    """Return a model's color and marker index. A defended model has a tint of the base color.

    Args:
        name: Model name, with any "+defence" suffixes.

    Returns:
        A hex color and a marker index.
    """
    model_index = list(MODELS).index(get_model_key(name))
    defence_keys = set(map(get_defence_key, name.split("+")[1:]))
    defence_offset = sum(offset for offset, key in enumerate(DEFENCES, 1) if key in defence_keys)
    base_rgb = bytes.fromhex(
        (palette.SURROGATE if name == "surrogate" else palette.get_category_color(model_index))[1:]
    )
    # With many registered defences, a further tint would be indistinguishable from white.
    saturation = 0.65 ** min(defence_offset, 3)
    rgb = bytes(round(255 - (255 - channel) * saturation) for channel in base_rgb)
    return f"#{rgb.hex().upper()}", model_index + defence_offset


def get_attack_style(method: str) -> tuple[str, int]:
    """Return the color and marker of an attack.

    The first attack of each family is vermilion, and its random baseline is gray.

    Args:
        method: Name of the attack.

    Returns:
        A hex color and a marker index.
    """
    family = ATTACKS[method].threat_model_class
    methods = [name for name in ATTACKS if ATTACKS[name].threat_model_class.family == family.family]
    marker_index = methods.index(method)
    if method == family.random_baseline_method:
        return palette.NEUTRAL, marker_index
    if marker_index == 0:
        return palette.ATTACK, marker_index
    return palette.get_category_color(marker_index - 1), marker_index
