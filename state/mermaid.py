"""Text in a Mermaid diagram."""


def mermaid_label(text: str) -> str:
    """A quoted label in which no character can be read as Mermaid or HTML."""
    text = " ".join(text.split())
    short = text if len(text) <= 80 else text[:79] + "…"
    return '"' + "".join(f"#{ord(c)};" if c in '"#<>&`%\\[]{}|;$' else c for c in short) + '"'
