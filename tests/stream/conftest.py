import pytest

from support.streams import Stage


@pytest.fixture
def stage():
    stage = Stage()
    yield stage
    stage.close()
