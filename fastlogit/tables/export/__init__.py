"""A model as a scorecard of plain data, and the JSON and SQL that are written from it."""
