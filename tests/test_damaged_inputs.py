"""Seeded damage to each reader's input. tools/fuzz.py does the same, guided by coverage."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from readers import READERS

FINDINGS = sorted((Path(__file__).parent / "findings").glob("*"))
pieces = st.binary(max_size=6) | st.sampled_from([b"\xff" * 4, b"9" * 12, b"-", b"nan", b"0"])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@pytest.mark.parametrize("name", READERS)
def test_damage_gives_a_result_or_a_message(tmp_path, name):
    reader = READERS[name](tmp_path)
    assert reader.read() is not None
    good = reader.file.read_bytes()

    @settings(max_examples=40)
    @given(st.lists(st.tuples(st.integers(0, len(good)), pieces, st.booleans()), max_size=3))
    def check(changes):
        damaged = bytearray(good)
        for place, piece, inserts in changes:
            damaged[place : place + (not inserts) * len(piece)] = piece
        reader.survives(bytes(damaged))

    check()
    for finding in FINDINGS:
        if finding.name.split("-")[0] == name:
            reader.survives(finding.read_bytes())
