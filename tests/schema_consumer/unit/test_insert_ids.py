import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from schema_consumer.bigquery.insert_ids import InsertIdIndex

ENTRIES = st.lists(st.tuples(st.integers(-5, 5), st.integers(0, 3)), max_size=6)


@given(st.lists(ENTRIES, max_size=3))
def test_repeats_are_reported_with_the_first_checksum(batches):
    first_checksums = {}
    with closing(InsertIdIndex()) as index:
        for entries in batches:
            expected = {}
            for position, (id_hash, checksum) in enumerate(entries):
                if id_hash in first_checksums:
                    expected[position] = first_checksums[id_hash]
                first_checksums.setdefault(id_hash, checksum)
            assert index.add_entries(entries) == expected


@pytest.mark.parametrize(("seconds", "expected"), [(61, {0: 7}), (200, {})])
def test_ids_expire_after_more_than_a_minute(time_machine, seconds, expected):
    with closing(InsertIdIndex()) as index:
        index.add_entries([(1, 7)])
        time_machine.move_to(time.time() + seconds)
        assert index.add_entries([(1, 7)]) == expected
