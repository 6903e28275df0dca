import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foretrail.pages import MASK, clean_page, is_predictable


@pytest.mark.parametrize("url", ["/reset/MQ/a1b-77x", "/u/a%40b.org", "/c;jsessionid=1A", "/?next=%2Fa%3Ftoken%3Dx"])
def test_secrets_are_masked_and_never_predicted(url):
    assert MASK in clean_page(url)
    assert not is_predictable(clean_page(url))


@pytest.mark.parametrize("page", ["/orders/83421", "/administration-law", "/Apple-iPhone-15-Pro-256GB", "add sensor"])
def test_ordinary_pages_stay(page):
    assert clean_page(page) == page
    assert is_predictable(page)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from([*"/?&=#%;. é", "..", "%2e", "%41", "key", "a@b.org", "http://h"])).map("".join))
def test_cleaning_twice_changes_nothing(text):
    page = clean_page("/" + text)
    assert clean_page(page) == page
    assert not page.startswith("//")
