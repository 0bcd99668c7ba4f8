"""Coverage of a table of words: which questions about someone's country can patterns answer?

python examples/word_coverage.py
"""

from pathlib import Path

from emergence_jax.theory.coverage import Analysis, read_examples

here = Path(__file__).parent
analysis = Analysis(*read_examples(here / "countries_train.csv", here / "countries_test.csv"))
for item, (cutoff, answer) in enumerate(zip(analysis.cutoff, analysis.implied(), strict=True)):
    print(f"item {item}: k-cutoff {cutoff}, implied answer {answer}")
