"""A model's hyperparameters and protocol, and their text form in a model name.

In "rgcn:num_layers=3:dropout=0.2+purify" they stand between the model and its defences. The syntax
has no comma, space or shell metacharacter, so a name can be an item of a list on a command line.
A defence's own settings follow its name in the same syntax: "rgcn+gate:graph_fraction=0.2".
"""

from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import Field, field_validator

from heta_core.errors import SettingError
from heta_core.spec import Spec

HIDDEN_CHANNELS = 64
SETTING_SEPARATOR = ":"
ARCHITECTURE_SETTINGS = ("num_layers", "hidden_channels", "num_heads")
"""The settings that are arguments of a network's constructor."""
OPTIMIZER_SETTINGS = ("learning_rate", "weight_decay", "max_epochs", "early_stopping_epochs")
TRAINING_SETTINGS = ("dropout", *OPTIMIZER_SETTINGS)
"""The settings that replace fields of a network's `TrainingConfig`."""

TrainingProtocol = Literal["transductive", "inductive"]

_LABEL_TEMPLATES = {
    "num_layers": "depth {}",
    "hidden_channels": "width {}",
    "num_heads": "heads {}",
    "dropout": "dropout {}",
    "learning_rate": "lr {}",
    "weight_decay": "weight decay {}",
    "max_epochs": "max epochs {}",
    "early_stopping_epochs": "early stopping {}",
    "protocol": "{}",
    "graph_fraction": "graph fraction {}",
}


class NameSettings(Spec):
    """The base class of the settings that are written in a model's name. It has no fields."""

    @classmethod
    def from_name_part(cls, part: str) -> Self:
        """Parse the settings of a model or of one defence.

        Args:
            part: A model name's text between plus signs, such as "rgcn:num_layers=3".

        Returns:
            The validated settings.

        Raises:
            SettingError: If a setting is malformed, repeated, unknown or out of range.
        """
        values: dict[str, Any] = {}
        for assignment in part.split(SETTING_SEPARATOR)[1:]:
            setting_name, separator, value = (text.strip() for text in assignment.partition("="))
            if not separator:
                raise SettingError(
                    "A model's setting must be written NAME=VALUE, as in 'rgcn:num_layers=3', got "
                    f"{assignment!r} in {part!r}."
                )
            if setting_name in values:
                raise SettingError(f"The model name {part!r} sets {setting_name} twice.")
            values[setting_name] = value
        return cls(**values)

    @field_validator("*", mode="before")
    @classmethod
    def _reject_booleans(cls, value: Any, info: Any) -> Any:
        if isinstance(value, bool):
            raise SettingError(f"The model setting {info.field_name} cannot be {value}.")
        return value

    def select_values(self, names: Iterable[str]) -> dict[str, Any]:
        """Collect the values that are set among some of the settings.

        Args:
            names: Field names, such as `TRAINING_SETTINGS`.

        Returns:
            The values that differ from their defaults, by field name.
        """
        return self.model_dump(include=set(names), exclude_defaults=True)

    def format_name_suffix(self) -> str:
        """Format the settings as the part of a model name that follows the model's key.

        Returns:
            Text such as ":num_layers=3:dropout=0.2", in field order. Empty if nothing is set.
        """
        return "".join(
            f"{SETTING_SEPARATOR}{name}={_format_value(value)}"
            for name, value in self.get_non_default_values().items()
        )

    def format_label(self) -> str:
        """Format the settings for a model's label in tables, figures and captions.

        Returns:
            Text such as "depth 3, dropout 0.2". Empty if nothing is set.
        """
        return ", ".join(
            _LABEL_TEMPLATES[name].format(_format_value(value))
            for name, value in self.get_non_default_values().items()
        )


class ModelSettings(NameSettings):
    """The hyperparameters and the protocol of one model. `None` selects the model's default."""

    num_layers: int | None = Field(
        default=None, ge=1, le=8, title="Depth", description="The number of layers or hops."
    )
    hidden_channels: int | None = Field(
        default=None, ge=2, le=1024, title="Width", description="The size of the embeddings."
    )
    num_heads: int | None = Field(
        default=None,
        ge=1,
        le=32,
        title="Heads",
        description="The attention heads, or the learned metapaths of GTN and MHNF. It must "
        "divide the width.",
    )
    dropout: float | None = Field(
        default=None, ge=0, le=0.95, title="Dropout", description="The dropout probability."
    )
    learning_rate: float | None = Field(
        default=None, gt=0, le=1, title="Learning rate", description="Adam's learning rate."
    )
    weight_decay: float | None = Field(
        default=None, ge=0, le=1, title="Weight decay", description="Adam's weight decay."
    )
    max_epochs: int | None = Field(
        default=None, ge=1, le=10_000, title="Epochs", description="The maximum number of epochs."
    )
    early_stopping_epochs: int | None = Field(
        default=None,
        ge=1,
        le=10_000,
        title="Early stopping",
        description="Training stops after this many epochs without a better validation score.",
    )
    protocol: TrainingProtocol = Field(
        default="transductive",
        title="Protocol",
        description="inductive removes the test nodes and their edges from the training graph.",
    )


def _format_value(value: object) -> str:
    """Format a setting's value without loss of precision, and with one spelling of zero."""
    return str(value or 0).removesuffix(".0")


def parse_model_settings(name: str) -> ModelSettings:
    """Parse the settings in a model name.

    Args:
        name: A name such as "rgcn:num_layers=3+purify".

    Returns:
        The validated settings.

    Raises:
        SettingError: If a setting is malformed, repeated, unknown or out of range.
    """
    return ModelSettings.from_name_part(name.partition("+")[0])
