"""The rules for ids, timestamps and identity."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from app.http.fields import Id
from engine.events import DAY, SECOND
from store.identity import identity
from store.values import EARLIEST, LATEST, effective_moment, format_moment, parse_moment

ids = TypeAdapter(Id)


@given(st.text(max_size=300) | st.text(".a\n", max_size=4))
def test_the_id_pattern_says_what_the_rule_says(text):
    has_control = any(unicodedata.category(character) == "Cc" for character in text)
    if 1 <= len(text) <= 255 and not has_control and text not in (".", ".."):
        assert ids.validate_python(text) == text
    else:
        with pytest.raises(ValidationError):
            ids.validate_python(text)


@given(st.integers(EARLIEST, LATEST - 1))
def test_every_form_of_a_moment_reads_the_same(moment):
    seconds, fraction = divmod(moment, SECOND)
    forms = [moment, str(moment), moment * 1000 + 999, f"{seconds}.{fraction:06}", format_moment(moment)]
    assert [parse_moment(form) for form in forms] == [moment] * len(forms)
    assert parse_moment(seconds) == parse_moment(seconds * 1000) == seconds * SECOND


def test_fractions_and_zones():
    assert parse_moment(1_700_000_000.123) == 1_700_000_000_123_000
    assert parse_moment("2023-11-14t17:13:20.123456789-05:00") == 1_700_000_000_123_456


@pytest.mark.parametrize(
    "value",
    [
        0,
        -1,
        True,
        None,
        [],
        10**11,
        10**30,
        float("nan"),
        float("inf"),
        "",
        "20231114",
        "2100-01-01T00:00:00Z",
        "0001-01-01T00:00:00+23:00",
    ],
)
def test_what_is_no_moment_is_refused(value):
    with pytest.raises(ValueError, match="between 1980 and 2100"):
        parse_moment(value)


def test_a_day_ahead_is_the_limit():
    assert effective_moment(EARLIEST + DAY, now=EARLIEST) == EARLIEST
    with pytest.raises(ValueError, match="more than a day ahead"):
        effective_moment(EARLIEST + DAY + 1, now=EARLIEST)


def test_an_event_id_is_never_taken_for_an_instant():
    assert identity("u", "i", "view", "5", None) != identity("u", "i", "view", None, 5)
    assert identity("u", "i", "view", None, 5) != identity("u", "i", "view", None, 5, repeat=1)
    assert identity("u", "i", "view", None, None) is None
