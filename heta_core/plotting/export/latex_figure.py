"""Export of a figure's caption as a LaTeX figure block."""

from heta_core.plotting.export.latex import escape_latex


def format_latex_figure(file_stem: str, caption: str, is_wide: bool) -> str:
    """Format the float that includes a figure's PDF.

    Args:
        file_stem: The PDF's file name without its extension. It is also the label, after "fig:".
        caption: The caption as plain text. It may be empty.
        is_wide: Whether the float spans both text columns.

    Returns:
        LaTeX source that needs the graphicx package.
    """
    environment = "figure*" if is_wide else "figure"
    caption_line = rf"  \caption{{{escape_latex(caption)}}}\label{{fig:{file_stem}}}"
    lines = [
        r"% Needs \usepackage{graphicx}.",
        rf"\begin{{{environment}}}",
        r"  \centering",
        rf"  \includegraphics[width=\linewidth]{{{file_stem}.pdf}}",
        *([caption_line] if caption else []),
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"
