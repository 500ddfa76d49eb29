import pytest

from axon_nb.cli.magic import _arguments


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", ["--help"]),
        ("help diff", ["diff", "--help"]),
        ("sql SELECT 'a  b'", ["sql", "SELECT 'a  b'"]),
        ("sql --json SELECT 1", ["sql", "SELECT 1", "--json"]),
        ("sql SELECT 1 --json ", ["sql", "SELECT 1", "--json"]),
        ('sql  "SELECT 1" --json', ["sql", "SELECT 1", "--json"]),
        ("sql  --help", ["sql", "--help"]),
        ('config system = "a b" --save', ["config", "system=a b", "--save"]),
        ('fix thread="a b"', ["fix", "--", 'thread="a b"']),
    ],
)
def test_a_line_becomes_the_programs_arguments(line, expected):
    assert _arguments(line) == expected
