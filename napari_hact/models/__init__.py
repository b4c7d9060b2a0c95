"""From graphs to answers."""
