"""Advice in the terms of Kestra's UI: the flow to execute, and its fields by the names that the form shows."""

import re
import shlex

from ..providers import PROVIDERS

# The flows that only fill in batch-verify.
FORMS = {provider.form for provider in PROVIDERS.values() if provider.form}
VERIFY, RUN, SENTINEL = "batch-verify", "batch-run", "batch-job-sentinel"

# Each input that advice can name, with its displayName.
FIELDS = {
    "accept": "Outcomes to accept",
    "account": "Account",
    "adopt": "Batch to adopt",
    "again": "Submit again",
    "answer_schema": "Answer schema",
    "batch_id": "Batch id",
    "budget": "Budget (USD)",
    "critical_failed_request_pct": "Critical threshold (% of requests failed)",
    "encoding": "Encoding",
    "endpoint": "Endpoint",
    "expires_after": "Expires after",
    "expiry_warning_hours": "Expiry warning (hours)",
    "id_column": "Id column",
    "input_file_id": "Input file id",
    "intent": "Intent",
    "keep_files": "Keep the result files",
    "key": "Key",
    "lookback_hours": "Lookback (hours)",
    "max_unusable_pct": "Tolerance (% of requests)",
    "max_batch_requests": "Most requests in a batch",
    "metadata": "Metadata",
    "model": "Model",
    "raise_max_tokens": "Higher token limit",
    "request_count": "Number of requests",
    "requests": "Request file",
    "retries": "Retry rounds",
    "retry_once": "Retry once",
    "round": "Round",
    "rows": "Rows",
    "setting": "Which one",
    "started_at": "Operation started at",
    "table_format": "Table format",
    "template": "Template",
    "timeout": "Timeout",
    "warning_failed_request_pct": "Warning threshold (% of requests failed)",
}
_SETTING = re.compile(r"\b(accept|max_unusable_pct)=([\w.,]*\w)")
_OPTIONS = re.compile(r"with( --started-at TIME| --input \S+=[A-Z]+)+")
# These ids are no ordinary words, so each stands for its input wherever it appears.
_ID = re.compile(
    rf"(?<![\w(.'\"])({'|'.join(name for name in FIELDS if name.endswith(('_pct', '_hours', '_after')))})\b"
)


def field(name: str) -> str:
    """A person sees the first name, and a calling flow uses the second."""
    return f'"{FIELDS[name]}" ({name})'


def with_model_field(problems: str) -> str:
    """For preflight's problems. They quote ids, which `in_form` could take for the names of inputs."""
    return problems.replace("with --model", f"in {field('model')}")


def in_form(advice: str, flow: str) -> str:
    """Advice that was written for every front end, with the fields that this flow has."""
    count, intent = field("request_count"), "the fields that describe it"
    if flow not in FORMS:
        count, intent = f"request_count in {field('intent')}", field("intent")
    for general, particular in {
        "Give request_count": f"Give {count} of {flow}",
        "the values that you gave": intent,
        "run this with --requests FILE": "give the request file with --requests",
        "with --account": f"in {field('account')}",
        "--encoding": field("encoding"),
        "--id COLUMN": field("id_column"),
        "--id": field("id_column"),
        "--provider": field("account"),
        "--endpoint": field("endpoint"),
        "Save the results": f"Verify it with true in {field('keep_files')}",
    }.items():
        advice = advice.replace(general, particular)
    advice = _OPTIONS.sub(lambda found: f"in {_fields_for(found[0], flow)}", advice)
    advice = re.sub(" with --requests", f" in {field('requests')} of {flow}", advice)
    advice = _SETTING.sub(lambda found: f"{found[2]} in {field(found[1])} of {flow}", advice)
    return _ID.sub(lambda found: field(found[1]), advice)


def _fields_for(options: str, flow: str) -> str:
    inputs = (name if flow in FORMS and name in FIELDS else "intent" for name in re.findall(r"(\S+)=", options))
    names = dict.fromkeys([*["started_at"] * ("--started-at" in options), *inputs])
    return f"{' and '.join(map(field, names))} of {flow}"


def instead_of(command: str) -> str:
    """What does the same in Kestra as a command that we suggest."""
    _, verb, *words = shlex.split(command)
    given = {} if verb == "check" else {"batch_id": words[0]}
    given["account"] = words[words.index("--account") + 1]
    fields = " and ".join(f'{value} in "{FIELDS[name]}"' for name, value in given.items())
    purpose = "To collect it in Kestra" if verb == "collect" else "In Kestra"
    return f"{purpose}, execute {SENTINEL if verb == 'check' else VERIFY} with {fields}."
