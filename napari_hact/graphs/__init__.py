"""From things to graphs with features."""
