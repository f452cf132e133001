"""Reader for the file layout of the Heterogeneous Graph Benchmark (Lv et al., KDD 2021)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pyarrow import compute

from heta_core.data.classes import get_class_range
from heta_core.data.export_metadata import METADATA_FILE_NAME, ExportMetadata
from heta_core.data.formats.builder import SourceBuilder
from heta_core.data.formats.directories import find_dataset_files
from heta_core.data.formats.hgb_files import TabSeparatedRows, parse_features, parse_info_file
from heta_core.data.input_file import InputFile, check_text_table_sizes
from heta_core.data.limits import check_limit
from heta_core.data.plan.model import ColumnPlan, ImportPlan, TablePlan
from heta_core.data.plan.source import DataSource, ReadRequest
from heta_core.data.relations import merge_reverse_relations
from heta_core.data.tables.headers import normalize_text
from heta_core.errors import DataError
from heta_core.graph import EdgeSet, Relation
from heta_core.progress import scale_progress

REQUIRED_NAMES = ("node.dat", "link.dat", "label.dat")
LABEL_NAMES = ("label.dat", "label.dat.test", "label.dat.test_full")


@dataclass(frozen=True, eq=False)
class _NodeLookup:
    """The nodes of node.dat. Each array has shape [num_nodes].

    Attributes:
        ids: The id of each node in the files.
        type_ids: The id of its type.
        indices: Its index within that type.
        type_names: The name of each type, by its id.
    """

    ids: pd.Index
    type_ids: np.ndarray
    indices: np.ndarray
    type_names: dict[int, str]

    def resolve_column(self, rows: TabSeparatedRows, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the type id and the index of the node that each cell of `column` names."""
        ids = rows.parse_integers(column)
        positions = self.ids.get_indexer(ids)
        if (is_unknown := positions < 0).any():
            raise rows.make_error(is_unknown, f"node {ids[is_unknown][0]} is not in node.dat.")
        return self.type_ids[positions], self.indices[positions]


@dataclass(frozen=True, eq=False)
class _HgbReader:
    """The input files, and the source that is built from them."""

    request: ReadRequest
    files: dict[str, InputFile]
    builder: SourceBuilder
    info: Any
    metadata: ExportMetadata | None

    def get_info_name(self, *keys: object, default: str) -> str:
        """Return the name under the nested `keys` of info.dat, or `default` if it has none."""
        info = self.info
        for key in keys:
            info = info.get(str(key)) if isinstance(info, dict) else None
        return info.strip() if isinstance(info, str) and info.strip() else default

    def read_rows(self, name: str, *columns: str) -> TabSeparatedRows:
        """Read the file `name`, whose lines start with `columns`."""
        file = self.builder.use_file(self.files[name])
        rows = TabSeparatedRows.from_file(file, self.request.encoding, columns)
        if name in REQUIRED_NAMES and not len(rows.cells):
            raise DataError(f"{file.name} is empty.")
        return rows

    def read_nodes(self) -> _NodeLookup:
        """Add each type's nodes, sorted by id."""
        rows = self.read_rows("node.dat", "id", "name", "type")
        ids = pd.Index(rows.parse_integers(0))
        if not ids.is_unique:
            raise DataError(f"node.dat lists node {ids[ids.duplicated()][0]} twice.")
        type_ids = rows.parse_integers(2)
        check_limit("node_types", len(np.unique(type_ids)), "node.dat")
        type_names = {
            type_id: self.get_info_name("node.dat", "node type", type_id, default=f"type {type_id}")
            for type_id in np.unique(type_ids).tolist()
        }
        if len(set(type_names.values())) < len(type_names):
            raise DataError("info.dat gives two node types the same name.")
        names = pd.Series(rows.get_column(1), dtype=str)
        names = names if self.metadata else normalize_text(names)
        indices = np.zeros(len(ids), np.int64)
        for number, (type_id, type_name) in enumerate(type_names.items()):
            in_type = type_ids == type_id
            order = np.argsort(ids[in_type])
            positions = np.flatnonzero(in_type)[order]
            indices[positions] = np.arange(len(order))
            nodes = self.builder.add_node_type(type_name, len(order))
            nodes.add_column("name", names.to_numpy()[positions], ColumnPlan(role="name"))
            start, end = (0.7 * index / len(type_names) for index in (number, number + 1))
            progress = scale_progress(self.request.progress, start, end)
            if (features := parse_features(rows.select_rows(in_type), progress)) is not None:
                nodes.add_features("features", features[order])
        return _NodeLookup(ids, type_ids, indices, type_names)

    def read_edges(self, lookup: _NodeLookup) -> None:
        """Add a relation for each combination of link type, source type and target type."""
        self.request.progress(0.7, "Reading edges")
        rows = self.read_rows("link.dat", "source", "target", "relation")
        head_types, heads = lookup.resolve_column(rows, 0)
        tail_types, tails = lookup.resolve_column(rows, 1)
        weights = np.ones(len(heads))
        has_weight = rows.widths > 3
        codes, cells = pd.factorize(
            pd.Series(rows.select_rows(has_weight).get_column(3), dtype=str)
        )
        weights[has_weight] = pd.to_numeric(cells, errors="coerce").to_numpy(float)[codes]
        groups = pd.Series(heads).groupby([rows.parse_integers(2), head_types, tail_types])
        check_limit("relations", groups.ngroups / 2, "link.dat")
        blocks = []
        for (link_id, head_id, tail_id), positions in sorted(groups.indices.items()):
            head, tail = lookup.type_names[head_id], lookup.type_names[tail_id]
            name = self.get_info_name(
                "link.dat", "link type", link_id, "meaning", default=f"{head}-{tail}"
            )
            blocks.append(
                (Relation(name, head, tail), np.stack([heads[positions], tails[positions]]))
            )
        if self.metadata:
            blocks = [block for block in blocks if block[0] in self.metadata.layout.relations]
        elif len({relation.name for relation, _ in blocks}) < len(blocks):
            # Link types are distinct even if their names are equal, which those of tables are not.
            edge_sets = [(relation, EdgeSet.from_endpoints(*pairs)) for relation, pairs in blocks]
            merged = merge_reverse_relations(edge_sets, self.builder.plan.notes)
            blocks = [(relation, edges.pairs) for relation, edges in merged.items()]
            self.builder.plan.merge_reverse_relations = False
        for relation, pairs in blocks:
            self.builder.add_edges(f"link.dat ({relation.name})", relation, pairs)
        self.builder.add_unused_weights("link.dat (weight)", weights)

    def read_labels(self, name: str, lookup: _NodeLookup) -> tuple[pd.DataFrame, dict[str, int]]:
        """Return the type id, index and class of each labelled node, and the skipped rows."""
        all_rows = self.read_rows(name, "id", "name", "type")
        # A leaderboard's test file lists its nodes without their classes.
        rows = all_rows.select_rows(all_rows.widths > 3)
        type_ids, indices = lookup.resolve_column(rows, 0)
        labels = pd.DataFrame({"type": type_ids, "id": indices}, rows.line_numbers)
        has_several = np.asarray(compute.match_substring(rows.get_column(3), ","))
        if not has_several.any():
            labels["label"] = rows.parse_integers(3)
            has_several = (labels.duplicated(["type", "id"]) & ~labels.duplicated()).to_numpy()
        if has_several.any():
            raise rows.make_error(
                has_several,
                f"node {rows.parse_integers(0)[has_several][0]} has several labels. This is a "
                "multi-label task, and HeTa Lab handles one class per node.",
            )
        labels = labels[labels["label"] >= 0]
        skipped_count = len(all_rows.cells) - len(labels)
        return labels, {"they have no class": skipped_count} if skipped_count else {}

    def add_label_tables(self, lookup: _NodeLookup) -> None:
        """Add label.dat as the training and validation nodes, and label.dat.test as test nodes."""
        tables = {
            name: self.read_labels(name, lookup) for name in LABEL_NAMES if name in self.files
        }
        used = pd.concat([tables[name][0] for name in LABEL_NAMES[:2] if name in tables])
        if used["type"].nunique() != 1:
            raise DataError(
                f"Labels must be on exactly one node type; they are on {used['type'].nunique()}."
            )
        if tables["label.dat"][0].empty:
            raise DataError("label.dat has no class in its fourth column.")
        type_id = int(used["type"].iloc[0])
        class_names = (
            self.metadata.class_names
            if self.metadata
            else tuple(
                self.get_info_name(
                    "label.dat", "node type", type_id, label, default=f"class {label}"
                )
                for label in get_class_range(used["label"].to_numpy())
            )
        )
        train_labels = tables["label.dat"][0]
        if len(overlap := np.intersect1d(train_labels["id"], used["id"][len(train_labels) :])):
            node_id = lookup.ids[(lookup.type_ids == type_id) & (lookup.indices == overlap[0])][0]
            raise DataError(
                f"Node {node_id} is in label.dat and in label.dat.test, so in more than one of the "
                "train, val and test sets."
            )
        for name, (labels, skipped_rows) in tables.items():
            rows = labels.loc[labels["type"] == type_id, ["id", "label"]]
            table_plan = TablePlan(
                role="attributes",
                node_type=lookup.type_names[type_id],
                columns={
                    "id": ColumnPlan(role="id"),
                    "label": ColumnPlan(role="label", class_names=class_names),
                },
            )
            if name != "label.dat":
                table_plan.split_part = "test"
            elif self.metadata:
                parts = dict.fromkeys(self.metadata.train, "train")
                parts |= dict.fromkeys(self.metadata.val, "val")
                rows = rows.assign(split=rows["id"].map(parts).astype(str).fillna(""))
                table_plan.columns["split"] = ColumnPlan(role="split")
            elif len(used) > len(train_labels):
                table_plan.split_part = "train"
            if name == "label.dat.test_full":
                table_plan.role = "ignore"
                table_plan.reason = (
                    f"HGB's test set is label.dat.test, so its {len(rows):,} labels were not read. "
                    "To use them, give it the role attributes and ignore label.dat.test"
                )
            elif rows.empty:
                table_plan.role = "ignore"
                table_plan.reason = "it has no labels"
            self.builder.add_table(name, rows, table_plan, skipped_rows=skipped_rows)


def read_hgb(request: ReadRequest) -> DataSource | None:
    """Read node.dat, link.dat and label.dat, with any label.dat.test, info.dat and heta.json.

    Args:
        request: The input files.

    Returns:
        The source, or None if there is no node.dat.

    Raises:
        DataError: If a required file is missing, malformed or too large, or a node has several
            labels.
    """
    if not (files := find_dataset_files(request, ["node.dat"], "HGB's layout")):
        return None
    for name in REQUIRED_NAMES:
        if name not in files:
            raise DataError(f"{name} is missing: the HGB layout needs it beside node.dat.")
    names = dict.fromkeys((*REQUIRED_NAMES, *LABEL_NAMES))
    check_text_table_sizes((files[name] for name in names if name in files), delimiters="\t")
    builder = SourceBuilder(request.name, ImportPlan(format="HGB's layout", keep_leaks=True))
    info = metadata = None
    if "info.dat" in files:
        info = parse_info_file(builder.use_file(files["info.dat"]), request.encoding)
    if METADATA_FILE_NAME in files:
        metadata = ExportMetadata.from_json(
            builder.use_file(files[METADATA_FILE_NAME]).read_bytes()
        )
    reader = _HgbReader(request, files, builder, info, metadata)
    lookup = reader.read_nodes()
    reader.add_label_tables(lookup)
    reader.read_edges(lookup)
    return builder.build_source(export_metadata=metadata)
