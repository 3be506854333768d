"""HTML and SVG from pieces. A plain string is always escaped, so users' names stay text."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from markupsafe import Markup

Content = str | Iterable["Content"] | None


def tag(element: str, /, *content: Content, **attributes: Any) -> Markup:
    """`class_` gives class, and `text_anchor` text-anchor. Attributes of None are left out."""
    written = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{_escaped(str(value))}"'
        for name, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{element}{written}>{_escaped(content)}</{element}>")


def joined(content: Content) -> Markup:
    return Markup(_escaped(content))


def _escaped(content: Content) -> str:
    if isinstance(content, Markup):
        return content
    return (
        html.escape(content) if isinstance(content, str) else "".join(map(_escaped, content or ()))
    )


def bullets(items: Iterable[Content]) -> Markup | None:
    entries = [tag("li", item) for item in items]
    return tag("ul", entries) if entries else None


def table(headings: Sequence[str], rows: Iterable[Sequence[Content]], labels: int = 1) -> Markup:
    """The columns after the first `labels` hold numbers."""

    def line(cell: str, cells: Sequence[Content]) -> Markup:
        kinds = (None if column < labels else "number" for column in range(len(cells)))
        return tag("tr", (tag(cell, c, class_=kind) for c, kind in zip(cells, kinds, strict=True)))

    body = tag("tbody", (line("td", cells) for cells in rows))
    return tag("div", tag("table", tag("thead", line("th", headings)), body), class_="scroll")


def breakable(formulas: Iterable[Markup]) -> Markup:
    """Browsers break no line inside a formula, so a long one comes in pieces."""
    return Markup("<wbr>").join(formulas)


def sections(parts: Mapping[str, Content]) -> tuple[Markup, Markup]:
    """Those that have any content, and links to them."""
    blocks, links = [], []
    for title, content in parts.items():
        if body := joined(content):
            anchor = title.lower().replace(" ", "-")
            blocks.append(tag("section", tag("h2", title), body, id=anchor))
            links.append(tag("a", title, href=f"#{anchor}"))
    return joined(blocks), tag("nav", links)
