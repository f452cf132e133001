"""Conversion of display names to slugs for use in file names."""

import re


def make_slug(
    text: str,
    *,
    separator_pattern: str = r"[^a-z0-9]+",
    max_length: int | None = 40,
    lowercase: bool = True,
) -> str:
    """Convert `text` to a slug that is safe to use in a file name.

    The ids of saved graphs and sweeps contain the result of the default settings.

    Args:
        text: The text, such as a name that a user chose.
        separator_pattern: A regular expression. Each match is replaced by one hyphen.
        max_length: The length to truncate to, or `None` for no limit.
        lowercase: Whether `text` is converted to lowercase first.

    Returns:
        By default, at most 40 lowercase ASCII letters, digits and hyphens. It may be empty.
    """
    slug = re.sub(separator_pattern, "-", text.lower() if lowercase else text)
    return slug.strip("-")[:max_length]
