import pytest

from tests.query.raw_job import RawJob


@pytest.fixture(scope="session")
def week(bootstrap, tmp_path_factory):
    return RawJob(bootstrap, tmp_path_factory.mktemp("week"))
