"""The result that users see: as text, typeset and in tables."""
