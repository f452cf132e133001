"""The heta.json metadata that lets an exported graph be read back exactly."""

from dataclasses import replace

from pydantic import BaseModel, ValidationError

from heta_core.errors import DataError
from heta_core.graph import EdgeSet, Graph, Relation, Schema

METADATA_FILE_NAME = "heta.json"
METADATA_GRAPH_ATTRIBUTE = "heta"


class ExportMetadata(BaseModel):
    """The properties of a graph that its export format cannot represent.

    Attributes:
        name: The graph's name.
        synthetic: Whether the graph was generated.
        layout: The graph's schema, including its metapaths.
        class_names: The class names, in index order.
        feature_names: The feature names of each node type.
        train: Indices of the training nodes. Set only for the HGB layout.
        val: Indices of the validation nodes. Set only for the HGB layout.
    """

    name: str
    synthetic: bool
    layout: Schema
    class_names: tuple[str, ...]
    feature_names: dict[str, tuple[str, ...]]
    train: list[int] = []
    val: list[int] = []

    @classmethod
    def from_graph(cls, graph: Graph) -> ExportMetadata:
        """Collect a graph's name, schema, class names and feature names for heta.json.

        Args:
            graph: The graph to be exported.

        Returns:
            The metadata, with `train` and `val` empty.
        """
        return cls(
            name=graph.name,
            synthetic=graph.synthetic,
            layout=graph.schema,
            class_names=graph.class_names,
            feature_names={name: nodes.feature_names for name, nodes in graph.nodes.items()},
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> ExportMetadata:
        """Parse and validate the JSON text of heta.json.

        Args:
            text: The contents of heta.json.

        Returns:
            The validated metadata.

        Raises:
            DataError: If `text` is not valid metadata.
        """
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            raise DataError(
                f"{METADATA_FILE_NAME} is damaged. Delete it to read the files without export "
                f"metadata."
            ) from None

    def add_empty_relations(self, edges: dict[Relation, EdgeSet]) -> dict[Relation, EdgeSet]:
        """Add the schema's relations that have no edges, and are therefore absent from the files.

        Args:
            edges: The edges that were read, by relation.

        Returns:
            The edges of every relation, in schema order.

        Raises:
            DataError: If `edges` has a relation that is not in the schema.
        """
        if not set(edges) <= set(self.layout.relations):
            raise DataError(
                f"The relations are not those in {METADATA_FILE_NAME}. Delete that file."
            )
        return dict.fromkeys(self.layout.relations, EdgeSet.from_endpoints([], [])) | edges

    def apply_to_graph(self, graph: Graph) -> Graph:
        """Restore a graph's `name`, `schema`, feature names and `synthetic` attribute.

        Args:
            graph: The graph as read from the exported files.

        Returns:
            A copy of `graph` with the metadata applied.

        Raises:
            DataError: If its node types differ from those of the schema.
        """
        schema = self.layout
        nodes = graph.nodes
        if set(nodes) != set(schema.node_types):
            raise DataError(
                f"The node types are not those in {METADATA_FILE_NAME}. Delete that file."
            )
        named_nodes = {}
        for node_type, node_set in nodes.items():
            names = self.feature_names.get(node_type, ())
            named_nodes[node_type] = replace(
                node_set, feature_names=names if len(names) == node_set.num_features else ()
            )
        return replace(
            graph, name=self.name, synthetic=self.synthetic, schema=schema, nodes=named_nodes
        )
