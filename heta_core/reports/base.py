"""Base classes of report builders, which compute figures and tables from a graph or an attack."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

from pydantic import Field

from heta_core.attacks.modes import ModeSettings
from heta_core.attacks.run import Run
from heta_core.errors import SettingError
from heta_core.explain.node_selection import select_default_node
from heta_core.explain.replay import Replay
from heta_core.graph import Graph
from heta_core.graph.graph import require_graph
from heta_core.graph.identifiers import Node, find_node, format_short_name
from heta_core.models.registry import ModelName
from heta_core.ops.device import DeviceChoice
from heta_core.presentation.labels import Metric
from heta_core.presentation.report import Report
from heta_core.progress import Progress, ignore_progress, scale_progress
from heta_core.spec import Spec
from heta_core.studies.base import VictimSettings


class View(Spec, ABC):
    """Base class of report builders: validated settings that compute figures and tables.

    Attributes:
        name: The view's key in the registry and on the command line.
        subject: The input that it needs: a graph, an attack result (run), or nothing.
    """

    name: ClassVar[str]
    subject: ClassVar[Literal["graph", "run", "nothing"]] = "nothing"

    @abstractmethod
    def build_report(
        self, subject: Any, device: DeviceChoice = None, progress: Progress = ignore_progress
    ) -> Report:
        """Compute the figures, tables and summary sentence for `subject`.

        Args:
            subject: A `Graph` or `Run`, as `self.subject` declares. Ignored if that is "nothing".
            device: The compute device. `None` selects one automatically.
            progress: Callback that receives the completed fraction and a status message.

        Returns:
            A report with the figures, tables and summary sentence.

        Raises:
            SettingError: If `subject` has the wrong type, or a setting does not apply to it.
        """


def require_run(view: View, subject: object) -> Run:
    """Check that `subject` is a `Run`, the result of an attack.

    Args:
        view: The view, which the error message names.
        subject: The object to check.

    Returns:
        `subject`, typed as a run.

    Raises:
        SettingError: If `subject` is not a `Run`.
    """
    if not isinstance(subject, Run):
        raise SettingError(
            f"The view {view.name} shows a run, but got {type(subject).__name__}. "
            "Pass the result of `heta.attack`."
        )
    return subject


class MetricMixin(Spec):
    """Mixin that adds the `metric` setting, which selects micro-F1 or macro-F1."""

    metric: Metric = Field(
        default="micro_f1", title="Score", description="The F1 metric that is shown."
    )


class GraphView(View, ABC):
    """Base class of report builders that compute figures and tables from a clean graph.

    Given an attack result (`Run`), they use its clean graph.
    """

    subject: ClassVar[Literal["graph"]] = "graph"

    def build_report(
        self, subject: Any, device: DeviceChoice = None, progress: Progress = ignore_progress
    ) -> Report:
        graph = subject.graph if isinstance(subject, Run) else require_graph(subject)
        return self.render_report(graph, device, progress)

    @abstractmethod
    def render_report(self, graph: Graph, device: DeviceChoice, progress: Progress) -> Report:
        """Compute the figures and tables for a clean graph.

        Args:
            graph: The clean graph.
            device: The compute device. `None` selects one automatically.
            progress: Callback that receives the completed fraction and a status message.

        Returns:
            A report with the figures, tables and summary sentence.
        """


class RunView(ModeSettings, VictimSettings, View, ABC):
    """Base class of report builders that evaluate victim models on an attack result (`Run`)."""

    subject: ClassVar[Literal["run"]] = "run"

    def build_report(
        self, subject: Any, device: DeviceChoice = None, progress: Progress = ignore_progress
    ) -> Report:
        run = require_run(self, subject)
        replay = Replay.from_run(
            run,
            self.victims,
            self.victim_seed,
            device,
            scale_progress(progress, 0, 0.5),
            self.mode or run.spec.default_mode,
        )
        return self.render_report(replay, scale_progress(progress, 0.5, 1)).with_flags(
            replay.sanity_check_warnings
        )

    @abstractmethod
    def render_report(self, replay: Replay, progress: Progress) -> Report:
        """Compute the figures and tables for an attack result.

        Args:
            replay: The attack result, with the trained models named by `self.victims`, in the
                mode that `self.mode` selects.
            progress: Callback that receives the completed fraction and a status message.

        Returns:
            A report with the figures, tables and summary sentence.
        """


class VictimView(RunView, ABC):
    """Base class of report builders that show an attack's effect on the model named `victim`."""

    victim: ModelName | None = Field(
        default=None,
        title="Victim",
        description="The victim that is shown. Default: RGCN, or else the first victim.",
    )


class NodeView(VictimView, ABC):
    """Base class of report builders that show an attack's effect on one node's prediction."""

    node: str | None = Field(
        default=None,
        title="Node",
        description="A name, or a type and an index, as movie:12. Default: the first node that "
        "the attack makes the victim misclassify.",
    )

    def resolve_selection(self, replay: Replay) -> tuple[str, Node]:
        """Resolve the `victim` and `node` settings, applying their defaults.

        Args:
            replay: The attack result and the victim models' predictions.

        Returns:
            The victim's name, and the node as (node type, index).

        Raises:
            SettingError: If the victim is not in `replay`, or the node is not in the attacked
                graph.
        """
        victim = replay.resolve_victim_name(self.victim)
        if self.node is None:
            return victim, select_default_node(replay, victim)
        return victim, find_node(replay.run.attacked, self.node)

    def resolve_classified_selection(self, replay: Replay) -> tuple[str, Node]:
        """Resolve the `victim` and `node` settings, requiring a node that has a prediction.

        Args:
            replay: The attack result and the victim models' predictions.

        Returns:
            The victim's name, and the node as (node type, index).

        Raises:
            SettingError: If the node is injected, or is not of the target type.
        """
        victim, node = self.resolve_selection(replay)
        if not replay.is_classified(node):
            name = format_short_name(replay.run.attacked, node)
            target_type = replay.graph.schema.target
            raise SettingError(
                f"“{name}” has no prediction. Choose a {target_type} of the clean graph."
            )
        return victim, node
