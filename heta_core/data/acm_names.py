"""Display names for HGB's ACM, whose node.dat has a paper's title and abstract in one field."""

import html
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from textwrap import shorten

MAX_EXCERPT_LENGTH = 90
MAX_TITLE_LENGTH = 200
MIN_START_PROBABILITY = 0.6

_SENTENCE_OPENERS = frozenset({"We", "This", "The", "In", "As", "At", "Let", "Given", "While"})
_TOKEN = re.compile(r"(\s*)(\S+)")
_CAPITALIZED_WORD = re.compile(r"[\"“(]?([A-Z][A-Za-z]*)")
_SENTENCE_END = re.compile(r"(?<!\bvs)(?<=[^\sA-Z.]{2}|[A-Z]{2})[.][)\"”]?$")
_CONNECTIVE = re.compile(
    r"a|an|the|and|or|of|for|in|on|at|to|by|with|from|via|using|over|under|into|vs\.?|.*[:,;-]",
    re.IGNORECASE,
)


def decode_name(raw_name: str) -> str:
    """Decode a name's HTML character references, and normalize its whitespace.

    Args:
        raw_name: Text from node.dat, such as "Gavald&#224;".

    Returns:
        The display name, such as "Gavaldà".
    """
    return " ".join(html.unescape(raw_name).split())


def extract_paper_titles(raw_names: Sequence[str]) -> tuple[str, ...]:
    """Extract each paper's title from the text `'<title> <abstract>'`.

    Two spaces end some titles, but they also surround italic words, and most titles end with one
    space. Titles are in sentence case, so the abstract starts at the first capitalized word that is
    no proper noun. Which words are proper nouns is estimated from all of `raw_names`.

    Args:
        raw_names: The name fields of all papers. One without a title has a space after its quote.

    Returns:
        One name per paper: its title or, if none is found, an excerpt that ends in "…".
    """
    texts = [html.unescape(name.removeprefix("'").removesuffix("'")) for name in raw_names]
    start_probabilities = _estimate_start_probabilities(texts)
    return tuple(
        " ".join(_find_title(text, start_probabilities).split()) or _format_excerpt(text)
        for text in texts
    )


def _estimate_start_probabilities(texts: Sequence[str]) -> dict[str, float]:
    """Estimate, per lowercased word, the probability that a capital means a sentence start."""
    common_counts: Counter[str] = Counter()
    proper_counts: Counter[str] = Counter()
    for text in texts:
        tokens = text.split()
        # The first sentence is skipped, because it contains the unknown start of the abstract.
        is_first_sentence = True
        for previous, token in pairwise(tokens):
            starts_sentence = bool(_SENTENCE_END.search(previous))
            is_first_sentence &= not starts_sentence
            match = _CAPITALIZED_WORD.match(token)
            if match is None:
                common_counts[token.strip(".,;:()")] += 1
            elif starts_sentence:
                common_counts[match[1].lower()] += 1
            elif not is_first_sentence:
                proper_counts[match[1].lower()] += 1
    return {
        word: common_counts[word] / (common_counts[word] + proper_counts[word])
        for word in common_counts | proper_counts
    }


def _find_title(text: str, start_probabilities: dict[str, float]) -> str:
    """Return the prefix of `text` before its abstract, or "" if there is none."""
    if text[:1].isspace():
        return ""
    # Priority → the first title with it. The lowest priority number wins.
    titles: dict[int, str] = {}
    for previous, token in pairwise(_TOKEN.finditer(text[:MAX_TITLE_LENGTH])):
        if _SENTENCE_END.search(previous[2]):
            break
        match = _CAPITALIZED_WORD.match(token[2])
        if match is None or _CONNECTIVE.fullmatch(previous[2]):
            continue
        word = match[1]
        title = text[: previous.end()]
        if len(token[1]) > 1 or word in _SENTENCE_OPENERS:
            return title
        is_common_word = (
            word.istitle() and start_probabilities.get(word.lower(), 0) >= MIN_START_PROBABILITY
        )
        if " " not in title:
            priority = 3
        elif is_common_word:
            priority = 0
        else:
            # An abstract that starts with a name usually repeats one from the title.
            priority = 1 if word.lower() in re.findall(r"[a-z]+", title.lower()) else 2
        titles.setdefault(priority, title)
    return titles[min(titles)] if titles else ""


def _format_excerpt(text: str) -> str:
    excerpt = shorten(text, MAX_EXCERPT_LENGTH, placeholder="…")
    return f"{excerpt.removesuffix('…').rstrip(',;:.')}…"
