"""Generation of the Python code and the shell command that reproduce a figure or table."""

import json
import shlex
from dataclasses import dataclass
from typing import Any

from heta_core.attacks.base import Attack
from heta_core.attacks.run import run_attack
from heta_core.attacks.saved_runs import open_run
from heta_core.data.catalog import DEFAULT_GRAPH
from heta_core.data.load import load_graph
from heta_core.ops.device import DeviceChoice
from heta_core.presentation.report import Report
from heta_core.presentation.report_parts import ExportOptions
from heta_core.progress import Progress, ignore_progress, scale_progress
from heta_core.reports.base import View

DEFAULT_OUTPUT_DIRECTORY = "figures"
MAX_LINE_LENGTH = 88


@dataclass(frozen=True)
class ViewRequest:
    """The inputs of a `Report`: its builder's settings (`view`), the graph and the attack.

    Attributes:
        view: The settings that define the figures and tables.
        graph: The graph's name or path.
        split_seed: Seed of the graph's split.
        run: An attack to run on the graph, or the id of a saved run. Ignored unless the view's
            subject is a run.
    """

    view: View
    graph: str = DEFAULT_GRAPH
    split_seed: int = 0
    run: Attack | str | None = None

    @property
    def _attack_or_run_id(self) -> Attack | str | None:
        return self.run if self.view.subject == "run" else None

    @property
    def _requires_graph(self) -> bool:
        """Whether to load `graph`: False if `view` has no input or `run` is a saved result's id."""
        return self.view.subject != "nothing" and not isinstance(self._attack_or_run_id, str)

    @property
    def _split_seed_arguments(self) -> dict[str, Any]:
        return {"split_seed": self.split_seed} if self.split_seed else {}

    def build_report(
        self, device: DeviceChoice = None, progress: Progress = ignore_progress
    ) -> Report:
        """Load the graph, run the attack or load its saved result, and compute `view`'s report.

        Args:
            device: The compute device. `None` selects one automatically.
            progress: Callback that receives the completed fraction and a status message.

        Returns:
            The view's report.
        """
        subject: Any = None
        if self._requires_graph:
            subject = load_graph(
                self.graph, **self._split_seed_arguments, progress=scale_progress(progress, 0, 0.05)
            )
        if isinstance(self._attack_or_run_id, str):
            subject = open_run(self._attack_or_run_id)
        elif self._attack_or_run_id:
            subject = run_attack(
                subject, self._attack_or_run_id, device, scale_progress(progress, 0.05, 0.3)
            )
        return self.view.build_report(subject, device, scale_progress(progress, 0.3, 1))

    def format_python_snippet(self, export_options: ExportOptions | None = None) -> str:
        """Generate a Python program that computes and saves the figures and tables of `view`.

        Args:
            export_options: Options for `save`. Only non-default values are written.

        Returns:
            The program's source code.
        """
        lines = ["import heta_core as heta", ""]
        run = self._attack_or_run_id
        if self._requires_graph:
            lines.append(
                _format_call(
                    "graph = heta.load_graph",
                    [_format_literal(self.graph)],
                    self._split_seed_arguments,
                )
            )
        if isinstance(run, str):
            lines.append(_format_call("run = heta.open_run", [_format_literal(run)], {}))
        elif run:
            lines.append(
                _format_call(
                    "run = heta.attack",
                    ["graph", _format_literal(run.method)],
                    run.get_non_default_values(),
                )
            )
        subject_arguments = [] if self.view.subject == "nothing" else [self.view.subject]
        lines += [
            _format_call(
                "view = heta.view",
                [_format_literal(self.view.name), *subject_arguments],
                self.view.get_non_default_values(),
            ),
            "print(view)",
            _format_call(
                "view.save",
                [_format_literal(DEFAULT_OUTPUT_DIRECTORY)],
                export_options.get_non_default_values() if export_options else {},
            ),
        ]
        return "\n".join(lines)

    def format_command(self, export_options: ExportOptions | None = None) -> str:
        """Generate the `heta export` command that saves the figures and tables of `view`.

        Args:
            export_options: Export options. Only non-default values are written.

        Returns:
            The command line, quoted for a POSIX shell.
        """
        arguments = ["heta", "export", self.view.name]
        settings = {}
        run = self._attack_or_run_id
        if self._requires_graph:
            arguments = [*arguments, self.graph]
            settings = dict[str, Any](self._split_seed_arguments)
        if run:
            settings |= (
                {"run": run}
                if isinstance(run, str)
                else {"method": run.method} | run.get_non_default_values()
            )
        for name, value in (
            settings
            | self.view.get_non_default_values()
            | (export_options.get_non_default_values() if export_options else {})
        ).items():
            arguments += [f"--{name.replace('_', '-')}", _format_option_value(value)]
        return shlex.join(arguments)


def _format_literal(value: Any) -> str:
    """Format a JSON-compatible value as a Python literal with double-quoted strings."""
    if isinstance(value, dict):
        items = [f"{_format_literal(key)}: {_format_literal(item)}" for key, item in value.items()]
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_literal, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _format_call(prefix: str, arguments: list[str], settings: dict[str, Any]) -> str:
    """Format a function call, with one argument per line if it exceeds `MAX_LINE_LENGTH`."""
    arguments = arguments + [f"{name}={_format_literal(value)}" for name, value in settings.items()]
    line = f"{prefix}({', '.join(arguments)})"
    if len(line) <= MAX_LINE_LENGTH:
        return line
    return "\n".join([f"{prefix}(", *(f"    {argument}," for argument in arguments), ")"])


def _format_option_value(value: Any) -> str:
    """Format a setting as the value of a command-line option.

    A string is unchanged. A flat list is comma-separated, unless an item would then be parsed
    incorrectly. Any other value is JSON.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, list) and not any(isinstance(part, list) for part in value):
        parts = list(map(str, value))
        if all(part == part.strip() and not set(part) & set(",[{") for part in parts):
            return ",".join(parts)
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
