"""A small test graph in the file format of the Heterogeneous Graph Benchmark (HGB)."""

import json
import zipfile


def make_hgb_files():
    nodes = [f'{i}\tPaper "{i}\t0\t{i % 2},0,{i / 2}' for i in range(12)]
    nodes += ["12\tZürich\t1", "13\t\t1"]
    links = [(i, 12 + i % 2, 0) for i in range(12)] + [(12 + i % 2, i, 1) for i in range(12)]
    links += [(0, 1, 2), (1, 0, 2), (2, 3, 2), (1, 0, 3), (0, 1, 3), (3, 2, 3)]
    link_type_names = ["paper-city", "city-paper", "cites", "cited-by"]
    info = {
        "node.dat": {"node type": {"0": "paper", "1": "city"}},
        "link.dat": {"link type": {i: {"meaning": name} for i, name in enumerate(link_type_names)}},
        "label.dat": {"node type": {"0": {"0": "even", "1": "odd"}}},
    }
    rows = {
        "node.dat": nodes,
        "link.dat": [f"{head}\t{tail}\t{relation_id}\t1.0" for head, tail, relation_id in links],
        "label.dat": [f"{i}\t\t0\t{i % 2}" for i in range(8)],
        "label.dat.test": [f"{i}\t\t0\t{i % 2}" for i in range(8, 12)],
        "info.dat": [json.dumps(info)],
    }
    return {name: "\n".join(lines) + "\n" for name, lines in rows.items()}


def write_zip(path, files, directory="tiny/"):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/tiny/._node.dat", b"\0\5")
        for name, text in files.items():
            archive.writestr(directory + name, text)
    return path
