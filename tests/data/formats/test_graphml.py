"""Tests of the variations of GraphML files and networkx graphs."""

import io
import uuid

import networkx as nx
import pytest

import heta_core as heta
from heta_core.errors import DataError
from tests.data.format_samples import (
    assert_is_nursery,
    count_edges,
    has_note,
    make_graphml_files,
    make_networkx_graph,
    serialize_to_bytes,
)

KEYS = '<key id="c" for="node" attr.name="class" attr.type="int"/>'
NODES = "".join(f'<node id="n{n}"><data key="c">{n % 2}</data></node>' for n in range(24))
EDGES = "".join(f'<edge source="n{n}" target="n{n + 1}"/>' for n in range(23))


def make_document(body=NODES + EDGES, keys=KEYS):
    return f'<graphml>{keys}<graph edgedefault="directed">{body}</graph></graphml>'


@pytest.fixture
def load_document(load_files):
    return lambda text, **settings: load_files({"graph.graphml": text}, **settings)


def test_key_defaults_apply_in_files_and_in_networkx_graphs(load_document):
    keys = (
        '<key id="h" for="node" attr.name="height" attr.type="double"><default>2</default></key>'
        '<key id="r" for="edge" attr.name="relation" attr.type="string"><default>a</default></key>'
    )
    nodes = NODES.replace("</node>", '<data key="h">9</data></node>', 4)
    edges = EDGES.replace("/>", '><data key="r">b</data></edge>', 3)
    document = make_document(nodes + edges, KEYS + keys)
    graph = load_document(document)
    assert graph.nodes["node"].features.sum() == 4 * 9 + 20 * 2
    assert count_edges(graph) == {"b": 3, "a": 20}
    assert heta.load_graph(nx.read_graphml(io.BytesIO(document.encode()))).digest == graph.digest


def test_undirected_file_and_its_networkx_graph_have_one_digest(load_document):
    network = nx.MultiGraph()
    network.add_nodes_from((n, {"label": n % 2, "flag": n % 3 == 0}) for n in range(24))
    network.add_edges_from((n, n * 7 % 24, {"type": "abc"[n % 3]}) for n in reversed(range(24)))
    document = serialize_to_bytes(lambda file: nx.write_graphml_xml(network, file)).decode()
    swapped = document.replace("source=", "end=").replace("target=", "source=")
    assert (
        load_document(swapped.replace("end=", "target=")).digest == heta.load_graph(network).digest
    )


def test_unique_edge_ids_are_not_relations(load_document):
    edges = "".join(
        f'<edge id="{uuid.uuid5(uuid.NAMESPACE_DNS, str(n))}" source="n{n}" target="n{n + 1}"/>'
        for n in range(23)
    )
    assert count_edges(load_document(make_document(NODES + edges))) == {"node-node": 23}


def test_repeated_edge_keys_with_digits_are_relations():
    network = nx.MultiDiGraph()
    network.add_nodes_from((n, {"label": n // 12}) for n in range(24))
    network.add_edges_from((n, n + 1, f"r{n % 2}", {}) for n in range(23))
    assert count_edges(heta.load_graph(network)) == {"r0": 12, "r1": 11}


def test_deeply_nested_groups_are_flattened(load_document):
    opening = "".join(f'<node id="g{n}" yfiles.foldertype="group"><graph>' for n in range(5000))
    graph = load_document(make_document(opening + NODES + "</graph></node>" * 5000 + EDGES))
    assert graph.digest == load_document(make_document()).digest
    assert has_note(graph, "5,000 group")


def test_yed_labels_are_names_and_relations(load_document):
    keys = '<key id="g" yfiles.type="nodegraphics"/><key id="e" yfiles.type="edgegraphics"/>'
    shape = '<y:Geometry x="1" y="2"/><y:NodeLabel>Oak<y:LabelModel/></y:NodeLabel>'
    nodes = NODES.replace("</node>", f'<data key="g">{shape}</data></node>')
    edges = EDGES.replace("/>", '><data key="e"><y:EdgeLabel>shades</y:EdgeLabel></data></edge>')
    graph = load_document(make_document(nodes + edges, KEYS + keys))
    assert (graph.get_node_name("node", 0), graph.nodes["node"].features) == ("Oak", None)
    assert count_edges(graph) == {"shades": 23}


def test_apoc_labels_in_xml_attributes_are_types(load_document):
    nodes = NODES.replace("<node ", '<node labels=":Plant" ') + '<node id="g" labels=":Garden"/>'
    edges = '<edge source="n0" target="g" label="GROWS_IN"/>'
    graph = load_document(make_document(nodes + edges))
    assert (graph.node_counts, count_edges(graph)) == ({"Plant": 24, "Garden": 1}, {"GROWS_IN": 1})


def test_unused_elements_and_attributes_are_reported(load_document):
    keys = (
        KEYS + '<key id="id" for="node"/><key id="note" for="edge"/><key id="author" for="graph"/>'
    )
    body = NODES.replace("</node>", '<data key="id">7</data></node>') + EDGES
    body += '<data key="author">A</data><hyperedge><endpoint node="n0"/></hyperedge>'
    graph = load_document(make_document(body + '</graph><graph><node id="other"/>', keys))
    assert graph.digest == load_document(make_document()).digest
    for fragment in ("id (attribute)", "note", "author", "1 hyperedge", "after the first"):
        assert has_note(graph, fragment)


def test_text_is_normalized_as_in_tables(load_document, nursery):
    text = make_graphml_files(nursery)["nursery.graphml"].decode().replace(">plant<", ">pot plant<")
    graph = load_document(text.replace("pot plant", "pot\u00a0plant", 5))
    assert_is_nursery(graph)
    assert graph.schema.target == "pot plant"


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (make_document(NODES.replace(">1<", ">tall<")), "line 1.*type int, but the value 'tall'"),
        (make_document(NODES + '<edge source="n0"/>'), "lacks the attribute 'target'"),
        ('<!DOCTYPE graphml [<!ENTITY a "b">]>' + make_document(), "entity a"),
        ("<html></html>", "root element is html"),
        (make_document(""), "has no nodes"),
    ],
    ids=["value", "endpoint", "entity", "root", "empty"],
)
def test_invalid_document_raises_descriptive_error(load_document, document, message):
    with pytest.raises(DataError, match=message):
        load_document(document)


def test_networkx_attribute_named_source_is_reported(nursery):
    network = make_networkx_graph(nursery)
    nx.set_edge_attributes(network, "survey", "source")
    graph = heta.load_graph(network)
    assert_is_nursery(graph)
    assert has_note(graph, "source (attribute)")


def test_gexf_keeps_display_label_apart_from_label_attribute(load_files):
    declarations = (
        '<attributes class="node"><attribute id="0" title="label" type="integer">'
        "<default>0</default></attribute></attributes>"
    )
    value = '<attvalues><attvalue for="0" value="1"/></attvalues><viz:size value="3"/>'
    nodes = "".join(f'<node id="n{n}" label="Oak {n}">{value * (n % 2)}</node>' for n in range(24))
    edges = EDGES.replace("/>", ' label="shades"/>')
    graph = load_files({"graph.xml": f"<gexf><graph>{declarations}{nodes}{edges}</graph></gexf>"})
    assert (graph.labels.tolist(), graph.get_node_name("node", 3)) == ([0, 1] * 12, "Oak 3")
    assert count_edges(graph) == {"shades": 23} and has_note(graph, "size")


def test_nested_attribute_is_reported(nursery):
    network = make_networkx_graph(nursery)
    nx.set_node_attributes(network, {"p0": {"x": 1.0}}, "graphics")
    graph = heta.load_graph(network)
    assert_is_nursery(graph)
    assert has_note(graph, "graphics", "nested")
