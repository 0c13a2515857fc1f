"""What the file tools share: paths, decoding, diffs and searching."""
