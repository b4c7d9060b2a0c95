"""Reading labelled cases from the layouts that people keep them in, and settling their classes."""
