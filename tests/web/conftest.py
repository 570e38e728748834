import uuid

import pytest

from tests.query.published import Published
from tests.web.served import publish_incident, served


@pytest.fixture(scope="module")
def published(bootstrap):
    published = Published(bootstrap, f"test-{uuid.uuid4().hex[:10]}")
    publish_incident(published)
    return published


@pytest.fixture(scope="module")
def url(published):
    with served(published.settings) as url:
        yield url
