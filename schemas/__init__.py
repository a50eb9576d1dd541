"""The shapes that cross the bus, and who may see them. Nothing here does I/O."""
