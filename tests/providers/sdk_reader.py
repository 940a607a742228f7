"""Reads a sandbox account with its vendor's SDK: `sdk_reader.py PROVIDER BASE_URL KEY BATCH_ID`.

Prints the ids that the SDK lists, and the state and the results of that batch.
"""

import json
import sys
from itertools import count, takewhile


def only_loopback(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host != "127.0.0.1":
            raise PermissionError(f"{host} is not the sandbox")


def azure_openai(url, key, batch_id):
    from openai import AzureOpenAI

    client = AzureOpenAI(base_url=url, api_key=key, api_version="v1")
    ids, batch = [each.id for each in client.batches.list(limit=100)], client.batches.retrieve(batch_id)
    client.files.retrieve(batch.output_file_id)
    return ids, batch.status, client.files.content(batch.output_file_id).read()


def gemini(url, key, batch_id):
    from google import genai

    client = genai.Client(api_key=key, vertexai=False, http_options={"base_url": url, "api_version": "v1beta"})
    ids = [each.name.removeprefix("batches/") for each in client.batches.list(config={"page_size": 100})]
    batch = client.batches.get(name=f"batches/{batch_id}")
    return ids, batch.state.name, client.files.download(file=batch.dest.file_name)


def mistral(url, key, batch_id):
    from mistralai.client import Mistral

    client = Mistral(api_key=key, server_url=url)
    pages = takewhile(bool, (client.batch.jobs.list(page=number).data for number in count()))
    ids, job = [each.id for page in pages for each in page], client.batch.jobs.get(job_id=batch_id)
    return ids, job.status, client.files.download(file_id=job.output_file).read()


def groq(url, key, batch_id):
    from groq import Groq

    client = Groq(api_key=key, base_url=url.removesuffix("/openai/v1"))
    # The SDK has no pager, so the cursor is passed as Groq's guide has it.
    first = client.batches.list()
    second = client.batches.list(extra_query={"cursor": first.paging["next_cursor"]})
    batch = client.batches.retrieve(batch_id)
    client.files.info(batch.output_file_id)
    return (
        [each.id for each in first.data + second.data],
        batch.status,
        client.files.content(batch.output_file_id).read(),
    )


def together(url, key, batch_id):
    from together import Together

    client = Together(api_key=key, base_url=url.removesuffix("/v1"))
    ids, job = [each.id for each in client.batches.list()], client.batches.retrieve(batch_id)
    return ids, job.status, client.files.content(job.output_file_id).read()


if __name__ == "__main__":
    sys.addaudithook(only_loopback)
    listed, state, results = globals()[sys.argv[1]](*sys.argv[2:])
    print(json.dumps([sorted(listed), state, results.decode()]))
