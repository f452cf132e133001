"""Dense reference implementations of the victims, using a sparse network's parameters.

`adjacency` maps a relation name to its matrix, [num_head_nodes, num_tail_nodes]. Nothing here uses
`heta_core.ops`.
"""

import torch
from torch.nn import functional

from heta_core.models import han, simplehgn
from heta_core.models.structure_encoder import SQUARED_NORM_FLOOR


def build_dense_adjacency(graph, dtype=torch.float64):
    matrices = {}
    for relation in graph.schema.relations:
        shape = graph.nodes[relation.head].count, graph.nodes[relation.tail].count
        matrices[relation.name] = torch.zeros(shape, dtype=dtype)
        matrices[relation.name][*torch.tensor(graph.edges[relation.name].pairs)] = 1
    return matrices


def sample_weighted_adjacency(graph, generator):
    """Draw a uniform weight per edge, and return the dense matrices and the edge weights."""
    adjacency = build_dense_adjacency(graph)
    for matrix in adjacency.values():
        matrix *= torch.rand(matrix.shape, generator=generator)
    edge_weights = {
        relation_name: adjacency[relation_name][*torch.tensor(edges.pairs)]
        for relation_name, edges in graph.edges.items()
    }
    return adjacency, edge_weights


def get_directed_adjacency(adjacency, directed_relation):
    """Return a directed relation's dense adjacency matrix, [num_dst_nodes, num_src_nodes]."""
    matrix = adjacency[directed_relation.relation]
    return matrix if directed_relation.reverse else matrix.T


def list_incoming_relations(network, node_type):
    return [
        (relation_index, directed_relation)
        for relation_index, directed_relation in enumerate(network.schema.directed_relations)
        if directed_relation.receiver == node_type
    ]


def split_heads(x, num_heads):
    return x.unflatten(1, (num_heads, -1)).transpose(0, 1)


def concatenate_heads(x):
    return x.transpose(0, 1).flatten(1)


def compute_weighted_softmax(scores, weights):
    terms = weights * scores.exp()
    total = terms.sum(-1, keepdim=True)
    return terms * (total > 0) / torch.where(total > 0, total, 1)


def aggregate_mean(matrix, values):
    degree = matrix.sum(1, keepdim=True)
    # max(degree, 1). At degree 1, only edges of weight 0 have a gradient through it.
    absent_edge_sum = (matrix * (matrix == 0)).sum(1, keepdim=True)
    return matrix @ values / torch.where(degree > 1, degree, 1 + (degree == 1) * absent_edge_sum)


def compute_rgcn_logits(network, embeddings, adjacency):
    for layer_index, layer in enumerate(network.layers):
        embeddings = {
            node_type: x.relu() if layer_index else x for node_type, x in embeddings.items()
        }
        output_types = [network.schema.target] if layer is network.layers[-1] else embeddings
        embeddings = {
            node_type: layer.root(embeddings[node_type])
            + sum(
                aggregate_mean(
                    get_directed_adjacency(adjacency, directed_relation),
                    embeddings[directed_relation.sender] @ layer.messages[relation_index],
                )
                for relation_index, directed_relation in list_incoming_relations(network, node_type)
            )
            for node_type in output_types
        }
    return embeddings[network.schema.target]


def compute_han_logits(network, embeddings, adjacency):
    x = embeddings[network.schema.target]
    for layer_index, linear in enumerate([*network.hidden_layers, network.classifier]):
        x = linear(apply_han_layer(network, layer_index, x, adjacency))
    return x


def apply_han_layer(network, layer_index, x, adjacency):
    values = split_heads(x, network.num_heads)
    metapaths = network.schema.metapaths
    stacked_embeddings = []
    for index, metapath in enumerate(metapaths, layer_index * len(metapaths)):
        path_counts = get_directed_adjacency(adjacency, metapath[0])
        for directed_relation in metapath[1:]:
            path_counts = get_directed_adjacency(adjacency, directed_relation) @ path_counts
        dst_scores, src_scores = (
            values @ attention_vectors[index][..., None]
            for attention_vectors in (network.receiving, network.sending)
        )
        scores = functional.leaky_relu(dst_scores + src_scores.mT, han.NEGATIVE_SLOPE)
        pair_weights = torch.where(
            torch.eye(len(path_counts), dtype=torch.bool) | (path_counts > 1), 1, path_counts
        )
        stacked_embeddings.append(
            concatenate_heads(compute_weighted_softmax(scores, pair_weights) @ values).relu()
        )
    keys = torch.stack([network.semantic_key(x).tanh().mean(0) for x in stacked_embeddings])
    importance = (keys @ network.semantic_query).softmax(0)
    return (importance[..., None] * torch.stack(stacked_embeddings)).sum(0)


def compute_hgt_logits(network, embeddings, adjacency):
    node_types = network.schema.node_types
    for layer in network.layers:
        queries, keys, values = (
            {
                node_type: split_heads(
                    linear_layers[node_types.index(node_type)](embeddings[node_type]),
                    layer.num_heads,
                )
                for node_type in embeddings
            }
            for linear_layers in (layer.query, layer.key, layer.value)
        )
        outputs = {}
        for node_type, root_embeddings in embeddings.items():
            scores = []
            weights = []
            messages = []
            for relation_index, directed_relation in list_incoming_relations(network, node_type):
                products = (
                    queries[node_type]
                    @ (keys[directed_relation.sender] @ layer.attention[relation_index]).mT
                )
                scores.append(
                    products * layer.prior[relation_index, :, None, None] / layer.head_channels**0.5
                )
                weights.append(get_directed_adjacency(adjacency, directed_relation))
                messages.append(values[directed_relation.sender] @ layer.message[relation_index])
            total = compute_weighted_softmax(
                torch.cat(scores, 2), torch.cat(weights, 1)
            ) @ torch.cat(messages, 1)
            update = layer.output[node_types.index(node_type)](
                functional.gelu(concatenate_heads(total))
            )
            gate = layer.gate[node_types.index(node_type)].sigmoid()
            outputs[node_type] = functional.layer_norm(
                gate * update + (1 - gate) * root_embeddings, [root_embeddings.shape[1]]
            )
        embeddings = outputs
    return network.classifier(embeddings[network.schema.target])


def compute_simplehgn_logits(network, embeddings, adjacency):
    previous_attention = {}
    for layer in [*network.hidden, network.output]:
        values = {
            node_type: split_heads(x @ layer.weight, layer.num_heads)
            for node_type, x in embeddings.items()
        }
        edge_values = split_heads(layer.edge_types @ layer.edge_weight, layer.num_heads)
        edge_type_scores = layer.start + simplehgn.EDGE_LR_SCALE * (
            edge_values * layer.edge_scorer[:, None]
        ).sum(-1)
        outputs = {}
        for node_type, root_embeddings in embeddings.items():
            incoming_edges = [(-1, node_type, torch.eye(len(root_embeddings)))]
            incoming_edges += [
                (
                    relation_index,
                    directed_relation.sender,
                    get_directed_adjacency(adjacency, directed_relation),
                )
                for relation_index, directed_relation in list_incoming_relations(network, node_type)
            ]
            scores = [
                values[node_type] @ layer.receiving[..., None]
                + (values[sender] @ layer.sending[..., None]).mT
                + edge_type_scores[:, edge_type, None, None]
                for edge_type, sender, _ in incoming_edges
            ]
            attention = compute_weighted_softmax(
                functional.leaky_relu(torch.cat(scores, 2), simplehgn.NEGATIVE_SLOPE),
                torch.cat([matrix for *_, matrix in incoming_edges], 1),
            )
            if layer in list(network.hidden)[1:]:
                attention = attention + simplehgn.ATTENTION_RESIDUAL * (
                    previous_attention[node_type] - attention
                )
            previous_attention[node_type] = attention
            outputs[node_type] = concatenate_heads(
                attention @ torch.cat([values[sender] for _, sender, _ in incoming_edges], 1)
            )
            if layer.residual is not None:
                outputs[node_type] = outputs[node_type] + root_embeddings @ layer.residual
        embeddings = {node_type: functional.elu(x) for node_type, x in outputs.items()}
    return functional.normalize(outputs[network.schema.target])


def compute_hop_embeddings(network, embeddings, adjacency):
    """Compute GTN's embeddings with dense adjacency products, [hops, paths, nodes, channels]."""
    sizes = {node_type: len(x) for node_type, x in embeddings.items()}
    node_indices = dict(
        zip(sizes, torch.arange(sum(sizes.values())).split([*sizes.values()]), strict=True)
    )
    inputs = split_heads(torch.cat(list(embeddings.values())), network.hops.num_paths)
    identity = torch.eye(inputs.shape[1], dtype=inputs.dtype)
    candidates = []
    for directed_relation in network.schema.directed_relations:
        rows = identity[:, node_indices[directed_relation.receiver]]
        columns = identity[node_indices[directed_relation.sender]]
        candidates.append(rows @ get_directed_adjacency(adjacency, directed_relation) @ columns)
    product = identity
    hops = []
    for mixture in (network.hops.start + network.hops.logits).softmax(-1):
        mixed = torch.einsum("pc,cij->pij", mixture, torch.stack([*candidates, identity]))
        product = (mixed / mixed.sum(-1, keepdim=True)) @ product
        hops.append((product @ inputs)[:, node_indices[network.schema.target]])
    return torch.stack(hops)


def compute_gtn_logits(network, embeddings, adjacency):
    last_hop_embeddings = concatenate_heads(
        compute_hop_embeddings(network, embeddings, adjacency)[-1]
    )
    return network.classifier(network.hidden(last_hop_embeddings.relu()).relu())


def compute_mhnf_logits(network, embeddings, adjacency):
    stacked_embeddings = functional.elu(compute_hop_embeddings(network, embeddings, adjacency))
    for fusion in (network.over_hops, network.over_paths):
        scores = (stacked_embeddings @ fusion.key.weight + fusion.key.bias).tanh() @ fusion.query
        stacked_embeddings = (scores.softmax(0) * stacked_embeddings).sum(0)
    return network.classifier(stacked_embeddings)


def compute_sehgnn_logits(network, embeddings, adjacency):
    """Compute SeHGNN's logits from each metapath's dense matrix, as its paper precomputes them."""
    target_type = network.schema.target

    def multiply_metapath(metapath):
        x = embeddings[metapath[0].sender if metapath else target_type]
        matrix = torch.eye(len(x), dtype=x.dtype)
        for directed_relation in metapath:
            matrix = aggregate_mean(get_directed_adjacency(adjacency, directed_relation), matrix)
        return matrix

    inputs = [
        multiply_metapath(metapath) @ embeddings[metapath[0].sender if metapath else target_type]
        for metapath in network.feature_metapaths
    ]
    folds = network.fold_labels.sum(2)
    labels = network.fold_labels.sum(1)
    num_folds = folds.shape[1]
    is_other_fold = 1 - folds @ folds.T
    scale = len(labels) / labels.sum() * num_folds / (num_folds - folds.sum(1, keepdim=True))
    for metapath, weight in zip(network.label_metapaths, network.label_embeddings, strict=True):
        inputs.append(scale * (multiply_metapath(metapath) * is_other_fold) @ labels @ weight)
    x = torch.stack(inputs, 1)
    for weight, bias in zip(network.weights, network.biases, strict=True):
        x = torch.einsum("nmi,mio->nmo", x, weight) + bias[:, 0]
        x = functional.layer_norm(x, x.shape[1:]).relu()
    fusion = network.fusion
    queries, keys, values = (
        (x @ weight).chunk(fusion.num_heads, 2) for weight in fusion.query_key_value
    )
    heads = [
        (query @ key.mT / key.shape[2] ** 0.5).softmax(2) @ value
        for query, key, value in zip(queries, keys, values, strict=True)
    ]
    x = x + fusion.scale * torch.cat(heads, 2)
    x = network.hidden(x.flatten(1))
    return network.classifier(functional.layer_norm(x, x.shape[1:]).relu())


LOGIT_FUNCTIONS = {
    "han": compute_han_logits,
    "hgt": compute_hgt_logits,
    "simplehgn": compute_simplehgn_logits,
    "rgcn": compute_rgcn_logits,
    "gtn": compute_gtn_logits,
    "mhnf": compute_mhnf_logits,
    "sehgnn": compute_sehgnn_logits,
}


def encode_inputs(network, embeddings, adjacency):
    """Smooth `embeddings` by `network.encoder_hops` rounds of degree-normalized propagation."""
    schema = network.schema
    num_hops = network.encoder_hops
    if not num_hops:
        return embeddings
    for hop in range(1, num_hops + 1):
        updated = embeddings | ({schema.target: 0} if hop == num_hops else {})
        for directed_relation in schema.directed_relations:
            matrix = get_directed_adjacency(adjacency, directed_relation)
            matrix = matrix / ((matrix.sum(1, keepdim=True) + 1) * (matrix.sum(0) + 1)).sqrt()
            updated[directed_relation.receiver] = (
                updated[directed_relation.receiver] + matrix @ embeddings[directed_relation.sender]
            )
        embeddings = updated
    embeddings = {
        node_type: x / (x.square().sum(1, keepdim=True) + SQUARED_NORM_FLOOR).sqrt()
        for node_type, x in embeddings.items()
    }
    return embeddings | {schema.target: embeddings[schema.target] + network.encoder_bias}


def compute_logits(model_name, network, embeddings, adjacency):
    return LOGIT_FUNCTIONS[model_name](
        network, encode_inputs(network, embeddings, adjacency), adjacency
    )
