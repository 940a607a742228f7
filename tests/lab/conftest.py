import pytest

from lab.engine import VERSIONS, Engine


@pytest.fixture(scope="module", params=VERSIONS)
def engine(request, tmp_path_factory):
    """A bare engine, without the project's flows."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SECRET_OF_THE_USER", "cHJpdmF0ZQ==")
        with Engine(request.param, data=tmp_path_factory.mktemp("kestra"), secrets={"KEY": "sk-lab"}) as engine:
            yield engine
