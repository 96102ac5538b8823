"""From a file or a frame to numbers: reading, the schema, ranks and bins."""
