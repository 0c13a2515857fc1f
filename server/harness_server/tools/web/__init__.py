"""What the fetch tool is made of: reading a URL, downloading it, and turning HTML into Markdown."""
