"""The Train dock, for making a model from labelled cases."""
