"""Made-up input for the parsers that we wrote. `make fuzz` runs these tests for longer."""
