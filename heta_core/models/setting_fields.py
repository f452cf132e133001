"""The settings that `configure_model` accepts for a model and its defences."""

from pydantic.fields import FieldInfo

from heta_core.models.defence import DEFENCES, get_defence_key
from heta_core.models.model_settings import ModelSettings
from heta_core.models.registry import MODELS, get_model_key


def get_setting_fields(name: str) -> dict[str, FieldInfo]:
    """Collect the settings of a model and of each of its defences.

    Args:
        name: A canonical model name, such as "rgcn+gate".

    Returns:
        The pydantic field by setting name, the model's first.
    """
    setting_names = MODELS[get_model_key(name)].setting_names
    fields = {setting: ModelSettings.model_fields[setting] for setting in setting_names}
    for defence in name.split("+")[1:]:
        fields |= DEFENCES[get_defence_key(defence)].settings_class.model_fields
    return fields
