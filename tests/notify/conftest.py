import pytest

from tests.support.alertmanager import Receiver
from tests.support.notifier import AgentStandIn


@pytest.fixture
def agent(bootstrap, prefix):
    agent = AgentStandIn(bootstrap, prefix)
    yield agent
    agent.stop()


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver
