"""The selected victim, node, edge and attack step, shared by all pages and stored in the URL."""

from pydantic import Field

from heta_core.reports.subgraph_views import SubgraphView, WhatIfView
from heta_core.spec import StringTuple


class Selection(SubgraphView, WhatIfView):
    """The selected victim, node, edge and attack step, with diagram options and manual edits."""

    edge: StringTuple | None = Field(default=None, title="Edge")

    def copy_selection_for_run(self, is_same_graph: bool) -> Selection:
        """Copy the selection for another attack result, without `step`, `edge` and `edits`.

        Args:
            is_same_graph: Whether the other run has the same graph. If not, the node is cleared
                too.

        Returns:
            The initial selection for the other run.
        """
        excluded_fields = {"step", "edge", "edits", *([] if is_same_graph else ["node"])}
        return Selection(**self.model_dump(exclude=excluded_fields))
