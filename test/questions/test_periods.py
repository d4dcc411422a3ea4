"""Months, seasons and years in a question."""

import time
from datetime import datetime

import pytest

from memory_node.questions import periods


@pytest.fixture
def read(monkeypatch):
    """Rewrites some words on 20 April 2026, in a time zone."""

    def in_zone(words, zone='CET-1CEST,M3.5.0,M10.5.0'):
        monkeypatch.setenv('TZ', zone)
        time.tzset()
        return periods.as_dates(words, datetime(2026, 4, 20, 12).timestamp())

    yield in_zone
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ('words', 'dates'),
    [
        ('at dock 2 last spring', 'at dock 2 between 2025-03-01 and 2025-05-31'),
        ('this spring', 'since 2026-03-01'),
        ('last winter', 'between 2025-12-01 and 2026-02-28'),
        ('in the fall of 2024', 'between 2024-09-01 and 2024-11-30'),
        ('in March', 'between 2026-03-01 and 2026-03-31'),
        ('in June?', 'between 2025-06-01 and 2025-06-30?'),
        ('last April', 'between 2025-04-01 and 2025-04-30'),
        ('during February 2024', 'between 2024-02-01 and 2024-02-29'),
        ('between November and January', 'between 2025-11-01 and 2026-01-31'),
        ('since December', 'since 2025-12-01'),
        ('before 2026?', 'before 2026-01-01?'),
        ('in 2025', 'between 2025-01-01 and 2025-12-31'),
    ],
)
def test_a_period_becomes_its_dates(read, words, dates):
    assert read(words)[0] == dates


@pytest.mark.parametrize(
    'words',
    [
        'on 16 June 2025',
        'on the 9th of March 2026',
        'since June 16',
        'since 2025-06-16',
        'in 2000 seconds',
        'where is the last spring',
        'when did you last march',
        'after May left',
        'it may be broken',
    ],
)
def test_dates_and_other_meanings_are_left(read, words):
    assert read(words) == (words, {})


def test_a_season_is_that_of_the_time_zones_hemisphere_and_is_spelt_out(read):
    assert read('last summer')[1] == {'last summer': 'June 2025 to August 2025'}
    southern = read('last summer', 'AEST-10AEDT,M10.1.0,M4.1.0')[1]
    assert southern == {'last summer': 'December 2025 to February 2026'}
