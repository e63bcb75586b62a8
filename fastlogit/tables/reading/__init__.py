"""From files and data frames to batches of cells."""
