"""The parts of the `fetch` tool: URL parsing, downloading, and converting HTML to Markdown."""
