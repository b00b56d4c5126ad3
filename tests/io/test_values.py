import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallygram.io.infer.values import BadValue, kind_of_cells, read_values, split_list


def seconds(*parts):
    return datetime.datetime(*parts, tzinfo=datetime.UTC).timestamp()


@given(
    cents=st.lists(st.integers(-(10**11), 10**11), min_size=1),
    marks=st.sampled_from(
        [("", "."), (",", "."), (".", ","), ("\xa0", ","), ("'", "."), ("", ",")]
    ),
    frame=st.sampled_from(["{}", " {} ", "${}", "{} €", "{}%"]),
)
def test_numbers_in_every_convention(cents, marks, frame):
    table = {ord(","): marks[0], ord("."): marks[1]}
    cells = [frame.format(f"{n / 100:,.2f}".translate(table)) for n in cents]
    assert read_values(cells, "number", None) == [n / 100 for n in cents]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "12,5"], [1.234, 12.5]),
        (["1,234", "12.5"], [1234, 12.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1.234", "n/a", "#DIV/0!", ""], [1.234, None, None, None]),
        (["(5)", "−2", "１２", "1,5e3", ",5"], [-5, -2, 12, 1500, 0.5]),
    ],
)
def test_the_column_settles_a_number(cells, expected):
    assert read_values(cells, "number", None) == expected


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31 14:05",
        "2024/1/31 14:05:00",
        "31/01/2024 14:05",
        "1/31/24 2:05 PM",
        "31.01.2024, 14:05",
        "2024-01-31T15:05:00+01:00",
        "2024-01-31T14:05:00.000Z",
        "31 Jan 2024 14:05",
        "January 31, 2024 2:05pm",
        "31-Jan-24 14:05",
        "Wed, 31 Jan 2024 09:05:00 -0500",
    ],
)
def test_date_spellings(cell):
    assert read_values([cell], "date", None) == [seconds(2024, 1, 31, 14, 5)]


def test_a_month_is_its_first_day():
    assert read_values(["2024-03", "2024/3", "03/2024"], "date", None) == [seconds(2024, 3, 1)] * 3


def test_an_open_value_is_settled_or_refused():
    assert read_values(["01/02/2024", "13/02/2024"], "date", None)[0] == seconds(2024, 2, 1)
    assert read_values(["01/02/2024"], "date", "month-first") == [seconds(2024, 1, 2)]
    for cells, kind, remedy in [
        (["01/02/2024"], "date", "--dates"),
        (["1,234"], "number", "--decimal"),
        (["1,234", "1,5", "2.5"], "number", "uses both"),
        (["about 5"], "number", "is not a number"),
        (["31/02/2024"], "date", "is not a date"),
    ]:
        with pytest.raises(BadValue, match=remedy):
            read_values(cells, kind, None)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "2,5", "NA", ""], "number"),
        (["01234", "98765"], "category"),
        (["5 kg", "300 g"], "category"),
        (["NA", "EU"], "category"),
        (["May", "June"], "category"),
        (["01.02.2024", "03.04.2024"], "date"),
        (["['a', 'b']", "[]"], "tokens"),
        (["[deleted]"], "category"),
    ],
)
def test_kinds(cells, kind):
    assert kind_of_cells(cells) == kind


def test_lists():
    assert split_list("['a, b' 'c']") == split_list('["a, b", "c"]') == ["a, b", "c"]
    assert split_list("a, b;c") == ["a", "b", "c"]
