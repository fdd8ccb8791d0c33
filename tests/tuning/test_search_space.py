import json

import pytest

from algoperf.errors import InputError
from algoperf.tuning.search_space import Choices, Range, load_search_space
from tests.support import shared

RATE = '{"rate": {"min": 1e-3, "max": 1, "scaling": "log"}}'


def load(tmp_path, content, trials=2):
    path = tmp_path / "space.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_search_space(path, trials)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_any_unicode_encoding_and_line_ending_is_read(tmp_path, encoding):
    text = "\r\n" + RATE.replace(" ", "\r\n")
    assert load(tmp_path, text.encode(encoding)) == {"rate": Range(1e-3, 1, "log")}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{\n# why\n}", "line 2.*comment"),
        ('{"a": {"feasible_points": [1,]}}', "line 1.*comma"),
        ('{"a": {"feasible_points": [1]},\n}', "line.*comma"),
        ("{'a': 1}", "double quotes"),
        ('[{"a": True}]', "true, false"),
        (" \n", "empty"),
        (b"\x1f\x8b\x08\xff", "not text"),
        ("[" * 100_000, "nested"),
        (RATE.replace("1e-3", "2"), "rate: min .* above max"),
        (RATE.replace("1e-3", "0"), "rate: log scaling"),
        (RATE.replace("1e-3", "NaN"), "rate: min .* not NaN"),
        (RATE.replace("1e-3", '"1e-3"'), "rate: min must be a finite number"),
        (RATE.replace("1e-3", "1" + "0" * 400), "rate: min must be a finite number"),
        (RATE.replace('"log"', '"exp"'), "rate .*exp.*linear"),
        (RATE.replace('"log"', '["log"]'), "rate .*linear"),
        (RATE.replace("max", "maximum"), "rate .*maximum"),
        (RATE.replace("max", "min"), "duplicate key 'min'"),
        (RATE.replace("rate", "_rate"), "_rate"),
        ('{"rate": 0.5}', r'rate is a bare value. Write {"feasible_points": \[0.5\]}'),
        ('{"rate": {"feasible_points": [NaN]}}', "rate is NaN"),
        ('[{"a": 1}]', "1 points for 2 trials"),
        ('[{"a": 1}, {"b": 1}]', "point 2 has a, b"),
        ('[{"a": 1}, 2]', "point 2 must be an object"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"space.json: .*{message}"):
        load(tmp_path, content)


def test_the_reference_cases(capsys):
    folder = shared("cases/search_spaces")
    for name, case in json.loads((folder / "expected.json").read_text())["cases"].items():
        try:
            space = load_search_space(folder / name, case["trials"])
            message = capsys.readouterr().err
        except InputError as error:
            space, message = None, str(error)
        words = case.get("error_names", []) + case.get("warning_names", [])
        assert (str(folder / name) in message) == bool(words), name
        for word in words:
            assert word.lower() in message.replace(str(folder / name), "").lower(), name
        if "dimensions" in case:
            dimensions = case["dimensions"].items()
            wanted = {k: Choices(**x) if "choices" in x else Range(**x) for k, x in dimensions}
            assert space == wanted, name
        else:
            assert space == case.get("points"), name
