"""Self-contained HTML reports, and tables as Markdown, CSV and LaTeX."""
