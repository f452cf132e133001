"""Rendering of Jinja templates to self-contained HTML pages that need no network access."""

import json
from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, FunctionLoader
from plotly.offline import get_plotlyjs

from heta_core.plotting.plotly_backend import make_plotly_figure
from heta_core.plotting.web import read_asset


def render_html_page(template: str, charts: Mapping[str, Any], **fields: Any) -> str:
    """Render a Jinja template, with Plotly and the charts embedded.

    Args:
        template: "page.html", or the name of a template that extends it.
        charts: Chart specs by title.
        **fields: Template variables: `finding`, `note`, `tables`, optionally `warnings`, and any
            that the extending template needs.

    Returns:
        The HTML document.
    """
    plotly_charts = {
        title: json.loads(
            make_plotly_figure(chart).update_layout(template="plotly_white").to_json()
        )
        for title, chart in charts.items()
    }
    environment = Environment(loader=FunctionLoader(read_asset), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template).render(
        charts=plotly_charts, plotly=get_plotlyjs(), **fields
    )
