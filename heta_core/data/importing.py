"""The two steps from a data source to a graph: inference of a plan, and its application."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from heta_core.data.plan.apply.context import ApplyContext, RowCount
from heta_core.data.plan.apply.graph import AppliedPlan, apply_plan
from heta_core.data.plan.apply.labels import read_label_text
from heta_core.data.plan.apply.nodes import read_nodes
from heta_core.data.plan.infer.corrections import match_column_keys
from heta_core.data.plan.infer.draft import Draft
from heta_core.data.plan.infer.steps import check_result, infer_draft
from heta_core.data.plan.model import ImportPlan
from heta_core.data.plan.source import DataSource
from heta_core.data.read_options import ReadOptions
from heta_core.data.tables.cell_values import split_list_cells, strip_zero_decimals
from heta_core.errors import DataError, HetaError, SettingError
from heta_core.graph import Graph
from heta_core.progress import Progress, ignore_progress, scale_progress

MAX_CLASS_CANDIDATES = 1_000


@dataclass(frozen=True, eq=False)
class ImportOutcome:
    """A source's plan, with the graph that it gives or the reason why it gives none.

    Attributes:
        plan: The plan. It may have undecided entries and open questions.
        graph: The graph, or None if there is an `error`.
        error: The first open question, or the error from applying the plan.
        row_counts: The used and dropped rows of each table, by its name; empty without a graph.
        directed_relations: The relations in which an edge and its reverse stayed two edges.
    """

    plan: ImportPlan
    graph: Graph | None = None
    error: HetaError | None = None
    row_counts: dict[str, RowCount] = field(default_factory=dict)
    directed_relations: frozenset[str] = frozenset()

    @property
    def nbytes(self) -> int:
        """The graph's size in bytes, or 0 without a graph."""
        return self.graph.nbytes if self.graph else 0

    def require_graph(self) -> Graph:
        """Return the graph, or raise the error.

        Returns:
            The graph.

        Raises:
            HetaError: `error`, if there is no graph.
        """
        if self.graph is None:
            raise self.error or DataError("The import plan gives no graph.")
        return self.graph


def _apply_and_check(draft: Draft, split_seed: int, progress: Progress) -> AppliedPlan:
    """Apply a draft repeatedly, until the checks of its result change nothing more."""
    while True:
        if draft.errors:
            raise draft.errors[0]
        applied = apply_plan(draft.source, draft.plan, split_seed, progress)
        if not check_result(draft, applied):
            notes = tuple(dict.fromkeys([*draft.plan.notes, *applied.graph.notes]))
            return replace(applied, graph=replace(applied.graph, notes=notes))
        del applied


def import_source(
    source: DataSource,
    options: ReadOptions,
    split_seed: int = 0,
    progress: Progress = ignore_progress,
) -> ImportOutcome:
    """Infer a source's plan and apply it. A complete saved plan is applied without inference.

    Args:
        source: The parsed input.
        options: The user's read settings, which take precedence over any other entry.
        split_seed: Seed for the parts of the split that the input does not fix.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The plan, and the graph or the error.
    """
    plan = source.saved_plan
    try:
        if plan and not plan.questions and not options.get_non_default_values():
            plan = plan.model_copy(update={"files": source.declared_plan.files})
            applied = apply_plan(source, plan, split_seed, progress)
        else:
            draft = infer_draft(source, options, scale_progress(progress, 0, 0.5))
            plan = draft.plan
            applied = _apply_and_check(draft, split_seed, scale_progress(progress, 0.5, 1))
    except (DataError, SettingError) as error:
        return ImportOutcome(plan or source.declared_plan, error=error.with_traceback(None))
    return ImportOutcome(plan, applied.graph, None, applied.row_counts, applied.directed_relations)


def drop_stale_corrections(source: DataSource, options: ReadOptions) -> ReadOptions:
    """Remove the corrections that name a table or column which the source does not have.

    Args:
        source: The parsed input.
        options: The user's read settings.

    Returns:
        The settings without those entries of `columns` and `tables`.
    """
    matches = match_column_keys(source, options.columns)
    columns = {key: role for key, role in options.columns.items() if matches[key]}
    tables = {name: item for name, item in options.tables.items() if name in source.tables_by_name}
    return options.model_copy(update={"columns": columns, "tables": tables})


def list_class_candidates(source: DataSource, plan: ImportPlan) -> dict[str, int]:
    """Count the values of the target type's label, from which the setting `classes` can choose.

    Args:
        source: The parsed input.
        plan: Its plan, which may be incomplete.

    Returns:
        The node count of up to `MAX_CLASS_CANDIDATES` labels or list items, most frequent first.
        Empty if the plan has no target type or no label column, or its nodes cannot be read.
    """
    with suppress(HetaError):
        group = plan.target_type and read_nodes(ApplyContext(source, plan)).get(plan.target_type)
        if group and (column := group.find_column("label")):
            items = split_list_cells(strip_zero_decimals(read_label_text(column)), plan.separator)
            return dict(items.value_counts()[:MAX_CLASS_CANDIDATES].to_dict())
    return {}
