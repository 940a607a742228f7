"""Uses a sandbox account with Google's SDKs: `sdk_vertex.py BASE_URL TOKEN FINISHED_JOB CREATE_BODY FILE`.

It reads the finished job, then uploads the file, creates a job like the one in the JSON body and cancels it. Prints the
listed ids, and the finished job's state and results.
"""

import json
import sys
from pathlib import Path

from sdk_reader import only_loopback


def main(url, token, finished, body, file):
    from google import genai
    from google.cloud import storage
    from google.oauth2.credentials import Credentials

    login = {"project": "sandbox", "credentials": Credentials(token)}
    options = {"base_url": url, "api_version": "v1"}
    vertex = genai.Client(vertexai=True, location="us-central1", http_options=options, **login)
    bucket = storage.Client(client_options={"api_endpoint": url}, **login).bucket("sandbox")

    ids = [each.name.rpartition("/")[2] for each in vertex.batches.list(config={"page_size": 100})]
    job = vertex.batches.get(name=finished)
    folder = job.output_info.gcs_output_directory.removeprefix("gs://sandbox/") + "/"
    final = [each for each in bucket.list_blobs(prefix=folder) if "incremental" not in each.name]
    results = b"".join(each.download_as_bytes() for each in final)

    wanted = json.loads(body)
    (source,) = wanted["inputConfig"]["gcsSource"]["uris"]
    blob = bucket.blob(source.removeprefix("gs://sandbox/"))
    mark = 'labels.{}="{}"'.format(*wanted["labels"].popitem())
    assert len(list(vertex.batches.list(config={"page_size": 100, "filter": mark}))) == 1
    assert not list(bucket.list_blobs(prefix=blob.name))
    blob.upload_from_string(Path(file).read_bytes(), "application/jsonl", if_generation_match=0, checksum="md5")
    config = {
        "display_name": wanted["displayName"],
        "dest": wanted["outputConfig"]["gcsDestination"]["outputUriPrefix"],
    }
    created = vertex.batches.create(model="gemini-2.5-flash", src=source, config=config)
    vertex.batches.cancel(name=created.name)
    print(json.dumps([sorted(ids), job.state.name, results.decode()]))


if __name__ == "__main__":
    sys.addaudithook(only_loopback)
    main(*sys.argv[1:])
