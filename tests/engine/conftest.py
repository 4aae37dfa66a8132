import pytest
from lanescope.engine.runtime import compiled


@pytest.fixture
def compiles(monkeypatch):
    """Each pipeline that is compiled for the CPU meanwhile."""
    made = []
    compile_pipeline = compiled.compile_pipeline

    def spy(*arguments):
        made.append(compile_pipeline(*arguments))
        return made[-1]

    monkeypatch.setattr(compiled, "compile_pipeline", spy)
    return made
