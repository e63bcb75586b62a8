"""The parts of a stream: its first model, its learning, and what it meets on the way."""
