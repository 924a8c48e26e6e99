import pytest

from analysis.profiles import random_profile


@pytest.fixture(scope="session")
def profile(tmp_path_factory):
    """The path of a recording, and its samples."""
    path = tmp_path_factory.mktemp("analysis") / "random.spool"
    return path, random_profile(path)
