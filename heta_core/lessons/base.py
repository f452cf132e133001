"""Data classes for interactive tutorials: `Lesson`, `LessonStep` and `Question`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from heta_core.attacks.base import Attack
from heta_core.attacks.run import Run, run_attack
from heta_core.graph import Graph
from heta_core.ops.device import DeviceChoice
from heta_core.presentation.report import Report
from heta_core.progress import Progress
from heta_core.reports.base import View
from heta_core.reports.study_views import StudyView
from heta_core.studies.base import Study, StudyResult

# F1 differences below this are smaller than the variation between seeds.
F1_TIE_TOLERANCE = 0.01


@dataclass(frozen=True)
class StepDisplay:
    """The figures and tables that a lesson step displays, selected from one `Report`.

    Attributes:
        view: The view that produced `report`.
        attack: The attack whose result `view` analyzes, or `None` if it analyzes the graph.
        report: The view's report.
        keys: The keys of the figures and tables to display.
    """

    view: View
    attack: Attack | None
    report: Report
    keys: tuple[str, ...]


@dataclass(frozen=True)
class Question:
    """A multiple-choice question whose answer is computed from the results.

    Attributes:
        text: The question text.
        choices: The possible answers.
        correct_choices: The answers that the results support. There are several after a tie.
    """

    text: str
    choices: Sequence[str]
    correct_choices: Sequence[str]

    @classmethod
    def from_largest_value(cls, text: str, values: pd.Series, tolerance: float = 0) -> Question:
        """Create a question that asks for the choice with the largest value.

        Args:
            text: The question text.
            values: The values, indexed by choice.
            tolerance: Values within this distance of the maximum are also correct.

        Returns:
            The question, with the choices that the measured result makes correct.
        """
        return cls(text, list(values.index), list(values.index[values >= values.max() - tolerance]))

    @classmethod
    def from_fraction(cls, text: str, fraction: float) -> Question:
        """Create a question that asks which third of [0, 1] contains a fraction.

        Args:
            text: The question text.
            fraction: The measured fraction. A value outside [0, 1] counts for the nearest third.

        Returns:
            The question, with the choices that the measured result makes correct.
        """
        choices = "Less than a third", "One to two thirds", "More than two thirds"
        return cls.from_intervals(text, fraction, [1 / 3, 2 / 3], *choices)

    @classmethod
    def from_intervals(
        cls, text: str, value: float, bounds: Sequence[float], *choices: str
    ) -> Question:
        """Create a question that asks which interval contains a value.

        Args:
            text: The question text.
            value: The measured value.
            bounds: Ascending interval boundaries. Each belongs to the interval above it.
            *choices: The labels of the `len(bounds) + 1` intervals, in ascending order.

        Returns:
            The question, with the choices that the measured result makes correct.
        """
        return cls(text, choices, [choices[int(np.searchsorted(bounds, value, "right"))]])


@dataclass(frozen=True)
class LessonStep:
    """One question of a lesson, with the content before and after its answer.

    Formulas are LaTeX. They contain numbers but never a name from the graph, which could need
    escaping. All other strings are plain text.

    Attributes:
        title: The heading.
        text: The introduction to the question.
        question: The multiple-choice question and its correct choices.
        explanation: The text that follows the answer.
        answer_display: The figures and tables that follow the answer.
        formulas: The equations that precede the question.
        evaluated_formulas: The equations with the measured values, shown after the answer.
        question_display: The figures and tables that precede the question, if any.
    """

    title: str
    text: str
    question: Question
    explanation: str
    answer_display: StepDisplay
    formulas: Sequence[str] = ()
    evaluated_formulas: Sequence[str] = ()
    question_display: StepDisplay | None = None


@dataclass(frozen=True)
class LessonContext:
    """The graph, device and progress callback with which a lesson computes its results.

    Attributes:
        graph: The clean graph.
        device: The compute device. `None` selects one automatically.
        progress: The progress callback of the current step.
    """

    graph: Graph
    device: DeviceChoice
    progress: Progress

    def execute_attack(self, attack: Attack) -> Run:
        """Run an attack on the graph, or load its result from the cache.

        Args:
            attack: The attack and its settings.

        Returns:
            The attack's result, which holds the perturbation.
        """
        return run_attack(self.graph, attack, self.device, self.progress)

    def build_display(self, view: View, *keys: str, attack: Attack | None = None) -> StepDisplay:
        """Build a `Report` from the settings `view`, and select its figures and tables by `keys`.

        Args:
            view: The settings that define the figures and tables.
            *keys: The keys of the figures and tables to display. If empty, all figures.
            attack: The attack whose result `view` analyzes. `None` uses the graph.

        Returns:
            The view's report with the selected keys.
        """
        report = view.build_report(
            self.execute_attack(attack) if attack else self.graph, self.device, self.progress
        )
        return StepDisplay(view, attack, report, keys or tuple(report.figure_keys))

    def execute_study(self, study: Study, *keys: str) -> tuple[StudyResult, StepDisplay]:
        """Run a multi-seed experiment (`study`), and select the figures and tables to display.

        Args:
            study: The study and its settings.
            *keys: The keys of the figures and tables to display. If empty, all figures.

        Returns:
            The study's result, and its report with the selected keys.
        """
        *_, result = study.iter_results(self.graph, self.device, self.progress)
        view = StudyView(study=study)
        report = view.render_result(result)
        return result, StepDisplay(view, None, report, keys or tuple(report.figure_keys))


@dataclass(frozen=True)
class Lesson:
    """A sequence of questions whose answers are computed on any graph.

    Attributes:
        name: The key in the registry.
        title: The heading.
        num_steps: The number of steps that `step_generator` yields.
        step_generator: Computes the steps in order.
        conclusion: The text that follows the last step.
        exercise: A follow-up task in the app's Explorer.
    """

    name: str
    title: str
    num_steps: int
    step_generator: Callable[[LessonContext], Iterator[LessonStep]]
    conclusion: str
    exercise: str

    def iter_results(
        self, graph: Graph, device: DeviceChoice, progress: Progress
    ) -> Iterator[list[LessonStep]]:
        """Compute the lesson steps incrementally, so that each can be displayed once it is ready.

        Args:
            graph: The clean graph.
            device: The compute device. `None` selects one automatically.
            progress: Callback that receives the completed fraction and a status message.

        Yields:
            After each step, the list of all steps computed so far.
        """
        steps: list[LessonStep] = []

        def report_progress(fraction: float, text: str) -> None:
            progress((len(steps) + fraction / 2) / self.num_steps, text)

        for step in self.step_generator(LessonContext(graph, device, report_progress)):
            steps = [*steps, step]
            yield steps


def format_named_percentages(values: Any) -> str:
    """Format a mapping of names to fractions as text, in percentage points.

    Args:
        values: A mapping or a series from name to fraction.

    Returns:
        Text such as "a 1.2, b 3.4".
    """
    return ", ".join(f"{name} {100 * value:z.1f}" for name, value in values.items())
