import pytest
from laws.devices import poisoned_padding


@pytest.fixture(autouse=True)
def poison():
    with poisoned_padding():
        yield
