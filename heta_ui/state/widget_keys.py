"""The keys of a link's `view` parameter that both a page and the link migration construct."""

from heta_core.digests import compute_digest


def make_mu_key(graph_name: str) -> str:
    """Make the key of the relation weights μ that a link holds but had not submitted.

    Args:
        graph_name: The selected graph's name.

    Returns:
        The key. Its value has weights from 0 to 1: all in order, or some by relation name.
    """
    return f"{graph_name}.mu"


def make_caption_key(scope: str, graph_name: str, report_name: str, title: str) -> str:
    """Make the key of an edited caption.

    Args:
        scope: Prefix of the export panel's widget keys.
        graph_name: The selected graph's name.
        report_name: The name of the report that contains the figure or table.
        title: The figure's or table's default title.

    Returns:
        The key. Its value is a list of at most one text.
    """
    return f"{scope}.caption.{compute_digest(graph_name, report_name, title)[:6]}"


def make_text_override_key(scope: str, label: str, default: str) -> str:
    """Make the key of an edited title or label.

    Args:
        scope: Prefix of the export panel's widget keys.
        label: The text input's label.
        default: The unedited text.

    Returns:
        The key. Its value is the text.
    """
    return f"{scope}.{compute_digest(label, default)[:6]}"
