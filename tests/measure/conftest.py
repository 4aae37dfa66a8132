import pytest
from lanescope.engine import interception
from lanescope.profiler.calls import Call


@pytest.fixture
def calls():
    """The calls that the test makes, kept. They do not run."""

    class Keeper(list):
        features = frozenset()

        def take(self, launcher, arrays, values):
            self.append(Call(launcher, arrays, values).kept())

    with interception.intercepting(keeper := Keeper()):
        yield keeper
