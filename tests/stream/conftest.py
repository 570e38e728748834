import pytest

from tests.support.job import Job


@pytest.fixture
def job(bootstrap, prefix, tmp_path):
    return Job(bootstrap, prefix, tmp_path)
