"""HTML and SVG from pieces. A plain string is always escaped, so users' names stay text."""

from collections.abc import Iterable
from typing import Any

from markupsafe import Markup, escape

Content = str | Iterable["Content"] | None


def tag(element: str, /, *content: Content, **attributes: Any) -> Markup:
    """`class_` gives class, and `text_anchor` text-anchor. Attributes of None are left out."""
    written = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{escape(value)}"'
        for name, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{element}{written}>{joined(content)}</{element}>")


def joined(content: Content) -> Markup:
    if content is None or isinstance(content, str):
        return escape(content or "")
    return Markup("".join(map(joined, content)))


def bullets(items: Iterable[Content]) -> Markup | None:
    entries = [tag("li", item) for item in items]
    return tag("ul", entries) if entries else None
