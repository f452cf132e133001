"""Streaming reader for GEXF, the native format of Gephi."""

from dataclasses import dataclass, field, replace

from heta_core.data.formats.attributed_graph import (
    AttributedGraph,
    Attributes,
    build_attributed_source,
    declare_display_label,
)
from heta_core.data.formats.xml_files import parse_typed_value, parse_xml_file
from heta_core.data.input_file import InputFile
from heta_core.data.plan.source import DataSource, ReadRequest

ELEMENT_ATTRIBUTES = ("label", "kind", "weight")
UNUSED_TAGS = ("color", "position", "size", "shape", "thickness", "spell", "parent")


@dataclass
class _GexfParser:
    """Expat handlers that collect the nodes and edges."""

    graph: AttributedGraph = field(default_factory=AttributedGraph)
    # The title and the type of each attribute, by its scope ("node" or "edge") and id.
    declarations: dict[tuple[str, str], tuple[str, str]] = field(default_factory=dict)
    declaration: tuple[str, str] = ("", "string")
    scope: str = "node"
    attributes: Attributes = field(default_factory=dict)
    unused_tags: set[str] = field(default_factory=set)
    text: list[str] = field(default_factory=list)

    def start_element(self, name: str, xml: dict[str, str]) -> None:
        """Handle the start tag `name`, with its XML attributes `xml`."""
        tag = name.rpartition(":")[2]
        self.text.clear()
        if tag == "attvalue":
            key = xml["for"] if "for" in xml else xml["id"]
            title, value_type = self.declarations.get((self.scope, key), (key, "string"))
            if title in self.attributes and xml.keys() & {"start", "end", "timestamp"}:
                raise ValueError(f"{title} changes over time. Export the graph at one time")
            self.attributes[title] = parse_typed_value(title, value_type, xml["value"])
        elif tag in ("node", "edge"):
            self._start_item(tag, xml)
        elif tag == "attributes":
            self.scope = "edge" if xml["class"] == "edge" else "node"
        elif tag == "attribute":
            self.declaration = xml.get("title", xml["id"]), xml.get("type", "string").lower()
            self.declarations[self.scope, xml["id"]] = self.declaration
        elif tag in UNUSED_TAGS:
            self.unused_tags.add(tag)

    def _start_item(self, tag: str, xml: dict[str, str]) -> None:
        self.scope = tag
        # Gephi capitalizes these, which keeps them apart from a user's attribute called label.
        self.attributes = {key.title(): xml[key] for key in ELEMENT_ATTRIBUTES if key in xml}
        if tag == "node":
            self.graph.node_ids.append(xml["id"])
            self.graph.node_attributes.append(self.attributes)
        else:
            self.graph.edges.append((xml["source"], xml["target"], None))
            self.graph.edge_attributes.append(self.attributes)

    def end_element(self, name: str) -> None:
        """Handle the end tag `name`."""
        if name == "default":
            default = parse_typed_value(*self.declaration, "".join(self.text))
            self.graph.defaults[self.scope][self.declaration[0]] = default


def read_gexf(request: ReadRequest, file: InputFile) -> DataSource:
    """Read a GEXF file. Nested nodes are flattened.

    Args:
        request: The graph's default name.
        file: The file.

    Returns:
        The source.

    Raises:
        DataError: If the file is not valid GEXF, is too large, or has values that change over time.
    """
    parsed = _GexfParser()
    parse_xml_file(file, "GEXF", parsed.start_element, parsed.end_element, parsed.text)
    source = build_attributed_source(parsed.graph, request.name, "GEXF")
    declare_display_label(source)
    if parsed.unused_tags:
        source.declared_plan.notes.append(
            f"{file.name}: the elements {', '.join(sorted(parsed.unused_tags))} are not used."
        )
    return replace(source, used_files=[str(file.path)])
