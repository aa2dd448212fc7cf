"""The one reading of a circuit, and the forms that backends and devices take it in."""
