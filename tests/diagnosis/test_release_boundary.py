import pytest

from reducer.diagnosis.release_boundary import Boundary, boundary
from reducer.targets.releases import rank_of

VERDICTS = {"b": "bad", "g": "good", "-": "skipped"}


@pytest.mark.parametrize(
    ("releases", "found"),
    [
        ("b", Boundary(0)),
        ("bg", Boundary(0, 1)),
        ("bbbbbbgggggg", Boundary(5, 6)),
        ("bbb--ggg", Boundary(2, 5, (3, 4))),
        ("b-b-b-bg", Boundary(6, 7)),
        ("bbbbbbbb", Boundary(7)),
        ("bbbbbb------", Boundary(5)),
        ("bbbbbbg-----", Boundary(5, 6)),
    ],
)
def test_a_skipped_release_is_neither_good_nor_bad(releases, found):
    assert boundary(range(len(releases)), lambda index: VERDICTS[releases[index]]) == found


def test_few_of_many_releases_are_tried():
    tried = set()
    assert boundary(range(200), lambda i: tried.add(i) or ("bad" if i < 150 else "good")) == Boundary(149, 150)
    assert len(tried) <= 16


def test_releases_are_ordered_across_irees_change_of_name():
    versions = ["20230209.425", "20241104.1068", "2.9.0", "3.2.0", "3.14.0rc20261115"]
    assert sorted(set(versions), key=rank_of) == versions
