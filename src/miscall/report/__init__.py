"""Results as a report: sections are built once, then written as Markdown, LaTeX and one HTML page."""
