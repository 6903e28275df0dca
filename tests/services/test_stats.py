import json

from foretrail_services.commands.stats import stats


def test_views_and_skipped_lines_add_up(tmp_path, capsys):
    (path := tmp_path / "events.csv").write_text("Export\nTime;User;Page\n1;a;/x\n9000;a;/x\n2;b;/x.png\nsoon;b;/y\n")
    stats([str(path)], as_json=True)
    printed = capsys.readouterr()
    totals = {"lines": 4, "views": 2, "visitors": 1, "sessions": 2, "pages": 1}
    details = {"skipped": {"asset": 1, "unreadable": 1}, "top_pages": [{"page": "/x", "views": 2}]}
    assert json.loads(printed.out) == totals | details
    assert "line 6" in printed.err
