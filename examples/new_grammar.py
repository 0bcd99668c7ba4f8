"""A new grammar: sentences from the rule file beside this one.

python examples/new_grammar.py
emergence sweep --config phases:smoke --config.task.grammar=examples/verb_last.rules
"""

from pathlib import Path

from emergence_jax import sample

rules = Path(__file__).with_name("verb_last.rules")
print(*sample("phases:smoke", 10, {"task.grammar": str(rules)}), sep="\n")
