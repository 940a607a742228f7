"""Submits a file to a sandbox account with its vendor's SDK, and cancels the batch.

`sdk_writer.py PROVIDER BASE_URL KEY FILE MODEL TAG`, where the tag is the batch's metadata or name, in JSON. Prints
the batch's id.
"""

import json
import sys
from pathlib import Path

from sdk_reader import only_loopback


def like_openai(client, file, tag, endpoint="/v1/chat/completions", **upload):
    uploaded = client.files.create(file=file, purpose="batch", **upload)
    batch = client.batches.create(input_file_id=uploaded.id, endpoint=endpoint, completion_window="24h", metadata=tag)
    return client.batches.cancel(batch.id).id


def openai(url, key, file, model, tag):
    from openai import OpenAI

    return like_openai(OpenAI(base_url=url, api_key=key), file, tag)


def azure_openai(url, key, file, model, tag):
    from openai import AzureOpenAI

    client = AzureOpenAI(base_url=url, api_key=key, api_version="v1")
    return like_openai(
        client, file, tag, "/chat/completions", expires_after={"anchor": "created_at", "seconds": 2_592_000}
    )


def groq(url, key, file, model, tag):
    from groq import Groq

    return like_openai(Groq(api_key=key, base_url=url.removesuffix("/openai/v1")), file, tag)


def gemini(url, key, file, model, tag):
    from google import genai

    client = genai.Client(api_key=key, vertexai=False, http_options={"base_url": url, "api_version": "v1beta"})
    uploaded = client.files.upload(file=file, config={"display_name": file.name, "mime_type": "jsonl"})
    batch = client.batches.create(model=model, src=uploaded.name, config={"display_name": tag})
    client.batches.cancel(name=batch.name)
    return batch.name.removeprefix("batches/")


def mistral(url, key, file, model, tag):
    from mistralai.client import Mistral

    client = Mistral(api_key=key, server_url=url)
    uploaded = client.files.upload(file={"file_name": file.name, "content": file.read_bytes()}, purpose="batch")
    job = client.batch.jobs.create(
        input_files=[uploaded.id], endpoint="/v1/chat/completions", model=model, metadata=tag
    )
    return client.batch.jobs.cancel(job_id=job.id).id


def together(url, key, file, model, tag):
    from together import Together

    client = Together(api_key=key, base_url=url.removesuffix("/v1"))
    uploaded, again = (client.files.upload(file=file, purpose="batch-api", check=False) for _ in range(2))
    assert uploaded.id == again.id
    created = client.batches.create(input_file_id=uploaded.id, endpoint="/v1/chat/completions")
    return client.batches.cancel(created.job.id).id


if __name__ == "__main__":
    sys.addaudithook(only_loopback)
    provider, url, key, file, model, tag = sys.argv[1:]
    print(globals()[provider](url, key, Path(file), model, json.loads(tag)))
