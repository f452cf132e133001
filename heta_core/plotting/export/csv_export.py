"""Export of figure data and tables as CSV."""

import csv

import numpy as np
import pandas as pd

from heta_core.csv_escaping import escape_formula
from heta_core.plotting.figure_specs import Bars, Diagram, Figure, Heatmap, Lines, Panels, Scatter


def tabulate_figure(figure: Figure) -> pd.DataFrame:
    """Convert the data of a chart or diagram to a DataFrame.

    Args:
        figure: The backend-independent description of the figure.

    Returns:
        One row per bar, point, arrow, cell, node or edge.
    """
    match figure:
        case Panels():
            tables = [tabulate_figure(panel).assign(panel=name) for name, panel in figure.panels]
            return pd.concat(tables, ignore_index=True)
        case Bars() | Lines():
            x_column = getattr(figure, "x_title", "group")
            y_column = figure.y_title
            tables = [
                pd.DataFrame(
                    {"series": series.name, x_column: series.x, y_column: series.y}
                    | ({"standard deviation": series.errors} if series.errors else {})
                )
                for series in figure.series
            ]
            tables += [
                pd.DataFrame({"series": [line.name], y_column: line.value})
                for line in getattr(figure, "reference_lines", ())
            ]
        case Heatmap():
            rows = [
                (figure.rows[row], figure.columns[column], value)
                for (row, column), value in np.ndenumerate(figure.values)
            ]
            return pd.DataFrame(rows, columns=["row", "column", "value"])
        case Scatter():
            tables = [
                pd.DataFrame({"series": series.name, "name": names, "x": series.x, "y": series.y})
                for series, names in zip(figure.series, figure.names, strict=True)
            ]
            tables += [
                pd.DataFrame(arrows.coordinates, columns=["x", "y", "to x", "to y"]).assign(
                    series=arrows.name, name=arrows.names
                )
                for arrows in figure.arrows
            ]
        case Diagram():
            nodes = [("node", node.key, "", node.x, node.y, node.tooltip) for node in figure.nodes]
            edges = [
                ("edge", edge.source_key, edge.destination_key, np.nan, np.nan, edge.tooltip)
                for edge in figure.edges
            ]
            table = pd.DataFrame(nodes + edges, columns=["part", "node", "to", "x", "y", "details"])
            return table.assign(
                details=table["details"].str.replace("\n", "; "),
                symbol=[node.symbol for node in figure.nodes] + [""] * len(edges),
            )
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def encode_csv(table: pd.DataFrame, caption: str) -> bytes:
    """Encode a table as CSV, with spreadsheet formulas escaped.

    Args:
        table: The data to encode.
        caption: Text for the `setting` column, which is added to every row.

    Returns:
        UTF-8 with a byte-order mark, which Excel needs to detect the encoding.
    """
    table = table.assign(setting=caption).map(escape_formula).rename(columns=escape_formula)
    return table.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC).encode("utf-8-sig")
