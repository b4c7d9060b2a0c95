"""Training a model on labelled images, and scoring it.

`api` has the entry points, and `run` follows one training run from top to bottom. It turns the
user's `options` into one frozen `config`, and takes its steps from `datasets`, `features`,
`splits`, `fit` and `evaluation`, each of which builds only on those before it.
"""
