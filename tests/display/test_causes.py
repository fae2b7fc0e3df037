from workbench import Finding
from workbench.display.findings import summarise_findings


def shown(*findings):
    return [str(finding) for finding in summarise_findings(Finding("code", *f) for f in findings)]


def test_one_message_prints_once_whatever_its_models():
    copies = [("note", "Dropped.", model) for model in ("a", "b", None, "a, b")]
    assert shown(*copies) == ["note [code] a, b: Dropped."]


def test_notes_that_differ_in_details_print_once():
    [line] = shown(
        ("note", "In 1 row (7) of 'x', by -0.3.", "a"),
        ("note", "In 2 rows (7, 88) of 'x', 'z', by +6.1.", "b"),
    )
    assert "a: In 1 row (7)" in line and "Likewise for b" in line


def test_different_causes_and_all_errors_stay_apart():
    for first, second in [
        (("note", "It has a ridge.", "a"), ("note", "It has no bound.", "b")),
        (("note", "Column 'x' is odd.", "a"), ("note", "Column 'z' is odd.", "a")),
        (("warning", "R-hat is 1.02 for 'b1'.", "a"), ("warning", "R-hat is 1.02 for 'b2'.", "b")),
        (("error", "Row 1 failed.", "a"), ("error", "Row 2 failed.", "b")),
    ]:
        assert len(shown(first, second)) == 2
