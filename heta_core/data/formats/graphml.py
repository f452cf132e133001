"""Streaming reader for GraphML, with its key defaults, nested graphs and yEd's labels."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from heta_core.data.formats.attributed_graph import (
    EDGE_TABLE,
    NODE_TABLE,
    AttributedGraph,
    Attributes,
    build_attributed_source,
)
from heta_core.data.formats.xml_files import parse_typed_value, parse_xml_file
from heta_core.data.input_file import InputFile
from heta_core.data.plan.model import ColumnPlan
from heta_core.data.plan.source import DataSource, ReadRequest

# The columns for the text of yEd's label elements.
YED_COLUMNS = {"NodeLabel": "display name", "EdgeLabel": "label"}


@dataclass(frozen=True)
class _Key:
    """The declaration of an attribute."""

    name: str
    value_type: str = "string"
    scope: str = "all"
    is_graphics: bool = False


@dataclass
class _GraphmlParser:
    """Expat handlers that collect the first top-level graph. They keep a stack, not a tree."""

    graph: AttributedGraph = field(default_factory=AttributedGraph)
    nodes: dict[str, Attributes] = field(default_factory=dict)
    keys: dict[str, _Key] = field(default_factory=dict)
    group_ids: set[str] = field(default_factory=set)
    skipped_counts: Counter[str] = field(default_factory=Counter)
    is_undirected: bool | None = None
    # Each open element's tag, with the attributes that a <data> child extends, and its id.
    stack: list[tuple[str, Attributes, str]] = field(default_factory=list)
    # The depth of the open element whose children are not GraphML's, or 0.
    opaque_depth: int = 0
    key: _Key = field(default=_Key(""))
    text: list[str] = field(default_factory=list)

    def start_element(self, name: str, xml: dict[str, str]) -> None:
        """Handle the start tag `name`, with its XML attributes `xml`."""
        tag = name.rpartition(":")[2]
        if not self.stack and tag != "graphml":
            raise ValueError(f"its root element is {tag[:40]}, not graphml")
        parent_tag, attributes, parent_id = (
            self.stack[-1] if self.stack else ("", self.graph.graph_attributes, "")
        )
        if not self.opaque_depth or tag in YED_COLUMNS:
            self.text.clear()
        if self.opaque_depth:
            self.stack.append((tag, attributes, ""))
            return
        if tag == "data":
            # Old versions of APOC do not declare all their keys.
            self.key = self.keys.get(xml["key"]) or _Key(xml["key"])
            self.opaque_depth = len(self.stack) + 1
        elif tag == "node":
            attributes = self.nodes.setdefault(xml["id"], {})
            if "labels" in xml:
                attributes["labels"] = xml["labels"]
        elif tag == "edge":
            attributes = {"label": xml["label"]} if "label" in xml else {}
            self.graph.edges.append((xml["source"], xml["target"], xml.get("id")))
            self.graph.edge_attributes.append(attributes)
        elif tag == "key":
            self._declare_key(xml)
        elif tag == "graph" and parent_tag != "graphml":
            self.group_ids.add(parent_id)
            attributes = {}
        elif tag == "graph" and self.is_undirected is None:
            self.is_undirected = xml.get("edgedefault") != "directed"
        elif tag in ("graph", "hyperedge", "port"):
            self.skipped_counts[tag] += 1
            self.opaque_depth = len(self.stack) + 1
        self.stack.append((tag, attributes, xml.get("id", "")))

    def _declare_key(self, xml: dict[str, str]) -> None:
        # APOC declares a list with the type of its items.
        value_type = "string" if "attr.list" in xml else xml.get("attr.type", "string").lower()
        self.key = self.keys[xml["id"]] = _Key(
            xml.get("attr.name", xml["id"]), value_type, xml.get("for", "all"), "yfiles.type" in xml
        )

    def end_element(self, _: str) -> None:
        """Handle an end tag."""
        is_outermost = self.opaque_depth == len(self.stack)
        tag, attributes, _ = self.stack.pop()
        if is_outermost:
            self.opaque_depth = 0
            if tag == "data" and self.key.is_graphics:
                self.skipped_counts["yEd graphics"] += 1
            elif tag == "data":
                attributes[self.key.name] = self._parse_text()
        elif self.opaque_depth:
            if tag in YED_COLUMNS and self.key.is_graphics and (text := "".join(self.text).strip()):
                attributes.setdefault(YED_COLUMNS[tag], text)
        elif tag == "default" and not self.key.is_graphics:
            value = self._parse_text()
            for scope, defaults in self.graph.defaults.items():
                if self.key.scope in (scope, "all") and value not in (None, ""):
                    defaults[self.key.name] = value

    def _parse_text(self) -> Any:
        return parse_typed_value(self.key.name, self.key.value_type, "".join(self.text))


def _sort_edges(graph: AttributedGraph, is_undirected: bool) -> None:
    """Order and orient the edges as networkx lists them, so that both give the same graph."""
    ranks = {node_id: rank for rank, node_id in enumerate(graph.node_ids)}
    first_indices: dict[tuple[str, str], int] = {}
    sort_keys = []
    for index, (source, target, key) in enumerate(graph.edges):
        if is_undirected and ranks.get(target, -1) < ranks.get(source, -1):
            source, target = target, source
            graph.edges[index] = source, target, key
        sort_keys.append((ranks.get(source, -1), first_indices.setdefault((source, target), index)))
    order = sorted(range(len(sort_keys)), key=sort_keys.__getitem__)
    graph.edges = [graph.edges[index] for index in order]
    graph.edge_attributes = [graph.edge_attributes[index] for index in order]


def read_graphml(request: ReadRequest, file: InputFile) -> DataSource:
    """Read the first graph of a GraphML file. Nested graphs are flattened.

    Args:
        request: The graph's default name.
        file: The file.

    Returns:
        The source.

    Raises:
        DataError: If the file is not valid GraphML, or is too large.
    """
    parsed = _GraphmlParser()
    parse_xml_file(file, "GraphML", parsed.start_element, parsed.end_element, parsed.text)
    graph = parsed.graph
    # A group is a node only if it has an edge or an attribute of the user's.
    endpoint_ids = (
        {node_id for edge in graph.edges for node_id in edge[:2]} if parsed.group_ids else set()
    )
    for node_id, attributes in parsed.nodes.items():
        is_group = node_id in parsed.group_ids and node_id not in endpoint_ids
        if is_group and set(attributes) <= {YED_COLUMNS["NodeLabel"], "url", "description"}:
            parsed.skipped_counts["group"] += 1
        else:
            graph.node_ids.append(node_id)
            graph.node_attributes.append(attributes)
    _sort_edges(graph, bool(parsed.is_undirected))
    source = build_attributed_source(graph, request.name, "GraphML")
    plan = source.declared_plan
    node_columns = source.tables_by_name[NODE_TABLE].rows.columns
    if (display_name := YED_COLUMNS["NodeLabel"]) in node_columns:
        plan.tables[NODE_TABLE].columns[display_name] = (
            ColumnPlan(role="ignore", reason="the attribute name names the nodes")
            if "name" in node_columns
            else ColumnPlan(role="name")
        )
    for key in parsed.keys.values():
        table_name = {"node": NODE_TABLE, "edge": EDGE_TABLE}.get(key.scope)
        if (
            table_name
            and not key.is_graphics
            and key.name not in source.tables_by_name[table_name].rows
        ):
            plan.tables[table_name].columns[key.name] = ColumnPlan(
                role="ignore", reason="it is empty"
            )
    for kind, count in parsed.skipped_counts.items():
        description = "graph elements after the first" if kind == "graph" else f"{kind} elements"
        plan.notes.append(f"{file.name}: {count:,} {description} are not used.")
    return replace(source, used_files=[str(file.path)])
