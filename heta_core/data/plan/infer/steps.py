"""The order of the inference steps, from a data source to a plan that is complete or asks."""

from heta_core.data.plan.apply.graph import AppliedPlan
from heta_core.data.plan.apply.nodes import read_nodes
from heta_core.data.plan.apply.validation import check_table_entry, describe_missing_tables
from heta_core.data.plan.infer.classes import infer_classes
from heta_core.data.plan.infer.corrections import create_draft
from heta_core.data.plan.infer.draft import Draft
from heta_core.data.plan.infer.edge_roles import assign_edge_columns
from heta_core.data.plan.infer.endpoint_types import check_implicit_ids, infer_endpoint_types
from heta_core.data.plan.infer.feature_kinds import infer_feature_kinds
from heta_core.data.plan.infer.label_leaks import check_classes_are_not_types, exclude_label_leaks
from heta_core.data.plan.infer.merged_edges import check_merged_edges, note_rare_values
from heta_core.data.plan.infer.node_roles import ignore_inapplicable_roles, infer_node_roles
from heta_core.data.plan.infer.table_roles import (
    exclude_disconnected_tables,
    exclude_unusable_tables,
    infer_table_roles,
)
from heta_core.data.plan.infer.wide_table import infer_wide_table, select_wide_features
from heta_core.data.plan.source import DataSource
from heta_core.data.read_errors import Location, ReadError
from heta_core.data.read_options import ReadOptions
from heta_core.progress import Progress


def _check_nodes_and_edges(draft: Draft) -> None:
    """Raise `DataError` if no table describes nodes, or nothing gives edges."""
    node_tables = draft.list_tables("nodes", "wide", "attributes")
    has_links = any(draft.get_entry(table).find_column("link") for table in node_tables)
    has_edges = has_links or draft.list_tables("edges")
    if node_tables and has_edges:
        return
    if has_edges:
        message = "No table lists nodes or labels: a node table needs a column called id."
    else:
        message = (
            "No table lists edges: an edge table needs two columns called source and target. For "
            "one wide table, name the columns that become linked types with the setting links."
        )
    message += describe_missing_tables(draft.source, draft.plan)
    is_wide = not has_edges and len(draft.source.tables) == 1
    raise ReadError(
        "".join([message, *(f" {note}" for note in draft.plan.notes)]),
        Location("links" if is_wide else "tables"),
    )


def infer_draft(source: DataSource, options: ReadOptions, progress: Progress) -> Draft:
    """Infer a plan from names and cell contents, before any graph is built.

    Args:
        source: The parsed input.
        options: The user's read settings.
        progress: Callback that receives the completed fraction and a status text.

    Returns:
        The draft. Its plan is complete, unless it has open questions.
    """
    draft = create_draft(source, options)
    exclude_unusable_tables(draft)
    initial_questions = list(draft.plan.questions)
    with draft.convert_errors_to_questions():
        progress(0, "Finding the roles of the tables")
        infer_wide_table(draft)
        infer_table_roles(draft)
        ignore_inapplicable_roles(draft)
        for table in draft.list_tables("nodes", "wide", "attributes", "edges"):
            check_table_entry(table, draft.get_entry(table), is_complete=False)
        infer_node_roles(draft)
        select_wide_features(draft)
        for table in draft.list_tables("edges"):
            assign_edge_columns(draft, table)
        if not draft.plan.questions:
            _check_nodes_and_edges(draft)
        progress(0.2, "Finding the types of the edges")
        infer_endpoint_types(draft)
        progress(0.5, "Finding the classes")
        groups = read_nodes(draft.create_apply_context())
        check_implicit_ids(draft, groups)
        with draft.convert_errors_to_questions():
            infer_classes(draft, groups)
        progress(0.6, "Finding the kinds of the features")
        infer_feature_kinds(draft, groups)
    if any(table.parse_error for table in draft.list_tables(None)):
        # Any later question may only be a consequence of the table that could not be parsed.
        draft.plan.questions = initial_questions
    return draft


def check_result(draft: Draft, applied: AppliedPlan) -> bool:
    """Check the graph that a draft gives, and correct the draft or add notes and questions to it.

    Args:
        draft: The complete plan.
        applied: The result of applying it.

    Returns:
        Whether the plan must be applied again.
    """
    if exclude_disconnected_tables(draft, applied):
        return True
    if check_merged_edges(draft, applied) or check_classes_are_not_types(draft, applied):
        return True
    note_rare_values(draft, applied)
    return exclude_label_leaks(draft, applied)
