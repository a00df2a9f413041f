"""A document model, its renderers, which do all the escaping, and the content of each report."""
