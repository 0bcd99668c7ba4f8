"""A new grammar: sentences from the rule file beside this one.

python examples/new_grammar.py
emergence sweep --config phases:smoke --config.cases.complex.task.grammar=examples/verb_last.rules
"""

from pathlib import Path

from emergence_jax import sample

settings = {"task.grammar": str(Path(__file__).with_name("verb_last.rules")), "task.mix": (1, 0, 0)}
print(*sample("phases:smoke", 10, settings), sep="\n")
