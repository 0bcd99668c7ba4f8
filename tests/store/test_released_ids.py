"""The member ids of every released config. Stored results go by them, so they must never change.

`released_ids.json` holds each config's settings as they were released, since a recipe may improve.
"""

import json
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
from flax.traverse_util import unflatten_dict
from ml_collections import ConfigDict

from emergence_jax import UsageError
from emergence_jax.config.source import Source, flatten
from emergence_jax.config.sweep import resolve
from emergence_jax.settings import Settings, digest, identity, setting
from emergence_jax.store import migrate
from emergence_jax.training.optimizer import AdamW

RELEASED = json.loads((Path(__file__).parent / "released_ids.json").read_bytes())


def with_the_advice(settings):
    """The settings of a config to which the lines of its error have been added."""
    config = ConfigDict(unflatten_dict(settings, sep="."), type_safe=False)
    if settings["study"] in migrate.STUDIES:
        with pytest.raises(UsageError, match="has gone") as error:
            resolve(Source("mine", "plain", settings), {})
        exec(textwrap.dedent(str(error.value).partition("\n")[2]), {"config": config})
    return flatten(config)


@pytest.mark.parametrize("config", RELEASED)
def test_released_settings_keep_their_member_ids_with_the_lines_that_the_error_gives(config):
    source = Source(*config.split(":"), with_the_advice(RELEASED[config]["settings"]))
    points = resolve(source, {}, "float32").points
    # The released ids are those of members before `train_share` has given them a size.
    unsized = {"task.train_size": None} if points[0].experiment.train_share else {}
    members = [p.experiment.member(p.seed, unsized).id for p in points if p.experiment.task.trains]
    assert RELEASED[config]["ids"] == {
        "count": len(points),
        "first": members[:1],
        "members": digest(members),
    }


def test_a_default_can_change_while_ids_stay():
    def adamw(field):
        """As a later release of this package might declare it."""
        body = {"__module__": AdamW.__module__, "__annotations__": {"beta1": float}, "beta1": field}
        return dataclass(frozen=True)(type("AdamW", (AdamW,), body, stored_as="Optimizer"))

    later, careless = adamw(setting(0.5, omitted=AdamW.beta1)), adamw(setting(0.5))
    assert identity(later(beta1=AdamW.beta1)) == identity(AdamW())
    assert identity(later()) == identity(AdamW(beta1=0.5)) != identity(AdamW())
    assert identity(careless()) == identity(AdamW())  # Two optimizers would share one id.


def test_a_renamed_class_keeps_its_id_and_a_subclass_gets_its_own():
    @dataclass(frozen=True)
    class Old(Settings):
        pass

    @dataclass(frozen=True)
    class New(Settings, stored_as="Old"):
        pass

    @dataclass(frozen=True)
    class Derived(New):
        pass

    assert identity(Old()) == identity(New()) != identity(Derived())
