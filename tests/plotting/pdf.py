"""Print-quality checks of PDF files, with a parser that is independent of Matplotlib."""

import io

import pdfplumber
from pdfminer.pdftypes import resolve1


def extract_pdf_text(content):
    """Return the characters of the first page, concatenated."""
    with pdfplumber.open(io.BytesIO(content)) as pdf:
        return "".join(char["text"] for char in pdf.pages[0].chars)


def _has_overlap(first_char, second_char):
    """Return whether two characters' bounding boxes overlap beyond the kerning tolerance."""
    x_overlap = min(first_char["x1"], second_char["x1"]) - max(first_char["x0"], second_char["x0"])
    y_overlap = min(first_char["y1"], second_char["y1"]) - max(first_char["y0"], second_char["y0"])
    return min(x_overlap, y_overlap) > 0.3 * _get_font_size(first_char)


def _get_font_size(char):
    return char["y1"] - char["y0"] if char["upright"] else char["x1"] - char["x0"]


def _iter_x_overlapping_pairs(chars):
    """Yield the pairs of characters whose x ranges intersect."""
    chars = sorted(chars, key=lambda char: char["x0"])
    for next_index, char in enumerate(chars, 1):
        for other in chars[next_index:]:
            if other["x0"] >= char["x1"]:
                break
            yield char, other


def find_pdf_violations(content, expected_width_inches):
    """List invalid page sizes, bitmaps, unembedded fonts and clipped, small or overlapping text."""
    with pdfplumber.open(io.BytesIO(content)) as pdf:
        (page,) = pdf.pages
        chars = [char for char in page.chars if char["text"].strip()]
        violations = []
        if abs(page.width / 72 - expected_width_inches) > 0.01:
            violations.append(f"{page.width / 72:.2f} in wide")
        if expected_width_inches > 13 and page.height != 540:
            violations.append("not 16:9")
        if page.images:
            violations.append("a bitmap")
        if not chars:
            violations.append("no text")
        for font in map(resolve1, resolve1(page.page_obj.resources["Font"]).values()):
            descendant_font = resolve1(resolve1(font.get("DescendantFonts", [font]))[0])
            is_embedded = "FontFile2" in resolve1(descendant_font["FontDescriptor"])
            if font["Subtype"].name == "Type3" or not is_embedded:
                violations.append(f"font {font['Subtype']}")
        for char in chars:
            margin = min(char["x0"], char["y0"], page.width - char["x1"], page.height - char["y1"])
            if margin < 0:
                violations.append(f"{char['text']} is clipped")
            if _get_font_size(char) < 6.99:
                violations.append(f"{char['text']} has {_get_font_size(char):.1f} pt")
    return violations + [
        f"{first_char['text']} on {second_char['text']}"
        for first_char, second_char in _iter_x_overlapping_pairs(chars)
        if _has_overlap(first_char, second_char)
    ]
