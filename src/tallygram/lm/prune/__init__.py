"""The best small model for a size: choose the n-grams worth most, then fit them to the whole.

| File | Job |
|---|---|
| `expected_counts` | How often the whole model would use each n-gram, and what each is worth |
| `refit` | Probabilities and back-offs for the n-grams that are kept |
| `target` | How many n-grams fit in a size |
| `from_model` | `lm prune`: those steps in memory, on the `candidates` of a model |
| `from_counts` | `lm train --max-size`: those steps in `stages` over shards, with `sharded_refit` |
"""
