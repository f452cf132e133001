"""Markdown escaping for user-supplied text, which Streamlit would otherwise render as markup."""

import re

# ASCII punctuation, except ' and - inside a word, because screen readers read the escaped label.
_MARKUP = re.compile(r"(?!(?<=\w)['-]\w)[!-/:-@\[-`{-~]")


def escape_markdown(text: str) -> str:
    """Escape text so that Markdown renders it literally.

    Args:
        text: Plain text.

    Returns:
        The text with punctuation escaped and newlines converted to hard line breaks.
    """
    return _MARKUP.sub(r"\\\g<0>", text).replace("\n", "  \n")
