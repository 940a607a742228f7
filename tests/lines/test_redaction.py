import pytest

from batch_sentinel.lines.redaction import without_echo, without_lines, without_quotations
from tests.lines.samples import jsonl, request


@pytest.mark.parametrize(
    "message",
    [
        "The model `gpt-9` does not exist or you don't have access to it.",
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
        "Invalid 'messages[0].content': string too long.",
        "messages.0.content[1]: Field required",
    ],
)
def test_names_of_models_and_parameters_stay(message):
    assert without_quotations(message) == message


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Invalid value: 'it's a secret'. Try another.", "Invalid value: …"),
        ('Cannot parse "a secret', "Cannot parse …"),
        ("Bad message {role: user, content: secret}", "Bad message …"),
        ("Timeout while downloading https://example.com/secret.png.", "Timeout while downloading …"),
        ("Error code: 400 - {'error': {'message': 'Too long', 'input': 'secret'}}", "Error code: 400 - Too long…"),
        ("Two\nlines\x1b", "Two lines"),
    ],
)
def test_a_quotation_ends_the_message(message, shown):
    assert without_quotations(message) == shown


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("[400] The id 'r3' is repeated", "[400] The id 'r3' is repeated"),
        ("Not a list, input_value='secret'", "Not a list, …"),
        ("Cannot parse 'it's a secret'", "Cannot parse …"),
        ('Cannot parse ["a", "secret"]', "Cannot parse …"),
    ],
)
def test_a_message_about_a_file_keeps_single_words(message, shown):
    assert without_lines(message) == shown


def test_an_echo_without_quotes_ends_the_message():
    line = jsonl(request(prompt="Zoë Example\nowes 40 euros", model="a-model-with-a-long-name"))
    message = "a-model-with-a-long-name cannot process Zoë Example owes 40 euros"
    assert without_echo(message, line) == "a-model-with-a-long-name cannot process …"
