import pytest

from tests.inputs.files.reading import read_all


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, **settings):
        path = tmp_path / "events"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_all(path, **settings)

    return save_and_read
