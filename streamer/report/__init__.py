"""Self-contained HTML pages that judge the methods on a recording."""
