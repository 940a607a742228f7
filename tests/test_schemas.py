import json

import jsonschema_rs
import pytest

from batch_sentinel import documents, shipped
from batch_sentinel.rules.catalog import Catalog, is_health
from lab import schemas

FILES = [
    ("settings", shipped.SETTINGS),
    *(("health" if is_health(name) else "contract", path) for name, path in Catalog().files.items()),
]


def test_the_published_schemas_are_those_of_the_types():
    published = {path.name: path.read_text() for path in schemas.FOLDER.iterdir()}
    assert published == schemas.generated(), "Run: PYTHONPATH=scripts python -m lab.schemas"


@pytest.mark.parametrize(("kind", "path"), FILES, ids=[path.stem for _, path in FILES])
def test_an_editor_accepts_each_shipped_file_and_not_an_unknown_key(kind, path):
    validator = jsonschema_rs.validator_for(json.loads((schemas.FOLDER / f"{kind}.json").read_text()))
    document = json.loads(json.dumps(documents.load(path)))
    validator.validate(document)
    assert not validator.is_valid(document | {"unknown": 1})
