"""What the models of the language are probed on."""

import numpy as np

from emergence_jax.errors import UsageError
from emergence_jax.tasks.language.language import Language
from emergence_jax.tasks.language.vocabulary import FREE, Role
from emergence_jax.training.items import LEFT_OUT, Items, Variable

_MOST_LOGITS = 2**27  # Of one model at one layer.


def entity_items(task: Language, seed: int, count: int) -> Items:
    """Each entity in the shortest sentence that describes it, up to the descriptor."""
    frame, vocabulary = task.rules.frame, task.vocabulary
    if not frame or task.graph.classes < 2:
        raise UsageError(
            "Probes of the language need task.graph.classes of 2 or more, and a grammar in which "
            "a descriptor follows its subject."
        )
    graph, rng = task.type_graph(seed), np.random.default_rng([seed, 4])
    classes, marks = graph.entity_class, [FREE] * task.marks
    prompt = np.array([*marks, *(vocabulary.first_token(role) for role in frame)])
    is_entity = np.array([False] * task.marks + [role == Role.SUBJECT for role in frame])
    room = min(count, len(classes), max(_MOST_LOGITS // (len(prompt) * len(vocabulary)), 2))
    entities = rng.permutation(len(classes))[:room]
    donors = np.array([rng.choice(np.flatnonzero(classes != classes[e])) for e in entities])
    # The prompt holds the first entity, and the others follow it in the vocabulary.
    tokens, donor_tokens = (prompt + read[:, None] * is_entity for read in (entities, donors))
    outcomes = np.full(len(vocabulary), LEFT_OUT)
    outcomes[vocabulary.tokens(Role.DESCRIPTOR)] = graph.property_class
    names = ["<free>"] * task.marks + [vocabulary.label(role) for role in frame]
    variable = Variable(classes[entities], donor_tokens, classes[donors])
    return Items(tokens, names, {"class": classes[entities]}, {"class": variable}, outcomes, room)
