"""Migration of the share links of version 0.1.0 to the current pages, tabs and widget values."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from heta_core.data.catalog import DEFAULT_GRAPH
from heta_ui.state.navigation import TAB_KEY
from heta_ui.state.widget_keys import make_caption_key, make_mu_key, make_text_override_key

RELEASED_MU_KEY = re.compile(r"(?P<surrogate>[0-9a-f]{32})\.mu\.(?P<relation>.+)", re.DOTALL)
RELEASED_TEXT_KEY = re.compile(r"figure\.[0-9a-f]{6}")
# A text with more words than this is a caption, not a label.
MAX_LABEL_WORDS = 7


def _merge_mu_sliders(values: dict[str, Any], graph_name: str) -> None:
    """Replace the key of each moved μ slider by one key with the last surrogate's weights."""
    weights_by_surrogate: dict[str, dict[str, Any]] = {}
    for key in list(values):
        if match := RELEASED_MU_KEY.fullmatch(key):
            weights = weights_by_surrogate.setdefault(match["surrogate"], {})
            weights[match["relation"]] = values.pop(key)
    if weights_by_surrogate:
        values[make_mu_key(graph_name)] = weights_by_surrogate.popitem()[1]


def _rename_caption_key(values: dict[str, Any], graph_name: str) -> None:
    """Move the last edited caption of the case-study figure to its current key.

    The released key is a digest of the default caption, which cannot be recomputed, and it has the
    same format as a label's key. A caption is therefore identified as a sentence.
    """
    title = "Case study"
    for key, text in list(values.items()):
        if (
            RELEASED_TEXT_KEY.fullmatch(key)
            and key != make_text_override_key("figure", "Title", title)
            and isinstance(text, str)
            and (text.rstrip().endswith(".") or len(text.split()) > MAX_LABEL_WORDS)
        ):
            values[make_caption_key("figure", graph_name, "panels", title)] = [values.pop(key)]


def _migrate_figure_values(values: dict[str, Any], graph_name: str) -> None:
    """Keep the edited caption and the released style: a sans font, the caption in the picture."""
    _rename_caption_key(values, graph_name)
    values.setdefault("figure.font", "sans")
    values.setdefault("figure.latex", False)


def migrate_node_label_keys(values: dict[str, Any], scope: str, labels: Iterable[str]) -> None:
    """Move the edited names of misclassified nodes, whose released labels began with "✗ ".

    A key is a digest of its label, so it can be migrated only once the figure's labels are known.

    Args:
        values: A link's widget values by key, which are modified in place.
        scope: Prefix of the export panel's widget keys.
        labels: The names of the drawn nodes.
    """
    for label in labels:
        text = values.pop(make_text_override_key(scope, f"✗ {label}", f"✗ {label}"), None)
        if isinstance(text, str):
            values.setdefault(make_text_override_key(scope, label, label), text.removeprefix("✗ "))


@dataclass(frozen=True)
class PageMigration:
    """The changes to the links of one released page.

    Attributes:
        page: The current page, a key of `PAGE_TITLES`.
        tab: The tab of `page`, unless a renamed widget selects another. None for the default tab.
        params: Query parameters to set.
        renamed_keys: The current widget key by released key.
        renamed_values: By current widget key, the current value by released value.
        convert_values: Modifies the widget values in place, given them and the graph's name.
    """

    page: str
    tab: str | None = None
    params: Mapping[str, str] = field(default_factory=dict)
    renamed_keys: Mapping[str, str] = field(default_factory=dict)
    renamed_values: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    convert_values: Callable[[dict[str, Any], str], None] | None = None


class Link(NamedTuple):
    """A page, as a key of `PAGE_TITLES`, and its query parameters."""

    page: str
    query: dict[str, str]


# By the URL path of each released page. Links to the other released pages need no change.
PAGE_MIGRATIONS = {
    "home": PageMigration("explorer"),
    "inject": PageMigration("explorer", params={"latest": "run"}, convert_values=_merge_mu_sliders),
    "flip_edges": PageMigration("explorer", params={"latest": "flip"}),
    "find_cases": PageMigration("case_study", "cases"),
    "case_study": PageMigration(
        "case_study",
        renamed_values={
            "details": {
                "Step by step": "steps",
                "Verdicts": "predictions",
                "Which edits did it": "attribution",
                "Features": "features",
                "With and without attention": "attention",
            }
        },
    ),
    "what_if": PageMigration("case_study", "what-if"),
    "embeddings": PageMigration("case_study", "embeddings"),
    "compose": PageMigration("figures", convert_values=_migrate_figure_values),
    "compare": PageMigration(
        "experiments",
        renamed_keys={"view": TAB_KEY},
        renamed_values={
            TAB_KEY: {
                "Injections": "injections",
                "Edge attacks": "flips",
                "Sweeps": "studies",
                "Grids": "sweeps",
                "Saved runs": "runs",
            },
            "sweep": {
                "HeTa: edges per node K": "degree",
                "HeTa: relation penalty β": "beta",
                "HeTa: share of the training data": "data-efficiency",
                "HeTa: ablations": "heta-ablation",
                "HeTa: threat models": "threat-models",
                "HeTa: falls by degree": "flip-rate",
                "EA-FGSM: samples K": "samples",
                "EA-FGSM: attention weight λ": "attention-weight",
                "EA-FGSM: ablations": "ablation",
                "Ensemble injection: without the victim's architecture": "left-out",
            },
        },
    ),
    "transfer": PageMigration("experiments", "transfer"),
    "papers": PageMigration("experiments", "papers"),
    "stealth": PageMigration("robustness"),
    "defences": PageMigration("robustness", "defences"),
    "audit": PageMigration("robustness", "audit"),
    "graph": PageMigration("data"),
    "your_data": PageMigration("data", "import"),
}
REDIRECTED_PATHS = tuple(path for path, entry in PAGE_MIGRATIONS.items() if entry.page != path)


def _migrate_widget_values(migration: PageMigration, values: dict[str, Any]) -> dict[str, Any]:
    """Return `values`, a link's widget values by key, with the current keys and values."""
    migrated_values: dict[str, Any] = {TAB_KEY: migration.tab} if migration.tab else {}
    for released_key, value in values.items():
        key = migration.renamed_keys.get(released_key, released_key)
        renamed_values = migration.renamed_values.get(key, {})
        migrated_values[key] = renamed_values.get(value, value) if isinstance(value, str) else value
    return migrated_values


def migrate_link(path: str, query: Mapping[str, str]) -> Link:
    """Convert a released link to its current equivalent. A current link is returned unchanged.

    Args:
        path: The link's URL path: a key of `PAGE_MIGRATIONS` or of `PAGE_TITLES`.
        query: The link's query parameters.

    Returns:
        The current link. A malformed `view` parameter is kept, for the session's parser to report.
    """
    migration = PAGE_MIGRATIONS.get(path, PageMigration(path))
    migrated_query = {**query, **migration.params}
    with suppress(json.JSONDecodeError):
        values = json.loads(query.get("view", "{}"))
        if isinstance(values, dict):
            migrated_values = _migrate_widget_values(migration, values)
            if migration.convert_values:
                migration.convert_values(migrated_values, query.get("graph", DEFAULT_GRAPH))
            if migrated_values != values:
                migrated_query["view"] = json.dumps(migrated_values, separators=(",", ":"))
    return Link(migration.page, migrated_query)
