import pytest

from tests.providers.environments import python_with


@pytest.fixture(scope="session")
def sdk_python():
    return python_with("sdks", "sdk-requirements.txt")
