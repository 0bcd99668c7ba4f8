from types import SimpleNamespace

import pandas as pd

from emergence_jax.errors import UsageError
from emergence_jax.settings import with_values
from emergence_jax.studies.grid import Grid


def test_saved_models_skip_a_step_that_was_asked_for_too_late():
    def model(step=None):
        if step == 10:
            raise UsageError("Step 10 was not kept.")
        return step or 50

    result = SimpleNamespace(metrics=pd.DataFrame(index=[0, 20, 50]), model=model)
    study = with_values(Grid(), {"train.keep_steps": (20, 10, 50, 90)})
    assert list(study.saved_models(result)) == [(20, 20), (50, 50)]
