"""What a model is and what it answers, as plain data. Nothing here imports torch."""
