import pytest

from chiefbus.cli.transcript import line_of


@pytest.mark.parametrize(
    ("fields", "speaker"), [({"person": "dad"}, "dad"), ({"automated": True}, "(auto)"), ({}, "mom")]
)
def test_a_row_shows_its_own_speaker_or_else_the_owner(fields, speaker):
    row = {"role": "user", "text": "Hello", "created_at": "2027-01-01T09:00:00Z"} | fields
    assert line_of(row, person="mom").split()[-2:] == [speaker, "Hello"]
