import pytest

from sparkify.lake.erasure import hash_identifier, is_forgotten_text

DIGESTS = {hash_identifier("7"), hash_identifier("Zoë", "Last")}


@pytest.mark.parametrize(
    "text",
    [
        '{"userId": "7", "ts": "yesterday"}',
        '{"userId":7.0}',
        "{'user_id': '7'}",
        r'"{\"userId\": \"7\"}"',
        r'{"firstName": "Zo\u00eb", "lastName": "Last", "location": "He',
    ],
)
def test_reject_of_a_forgotten_user_is_recognized(text):
    assert is_forgotten_text(text, DIGESTS)


@pytest.mark.parametrize(
    "text",
    [
        '{"userId": "77", "sessionId": 7}',
        '{"firstName": "Zoë", "lastName": "Last", "userId": "8"}',
        '{"firstName": "Zoë", "lastName": "Other", "location": "He',
        "7",
    ],
)
def test_reject_of_another_user_is_kept(text):
    assert not is_forgotten_text(text, DIGESTS)
