"""The evidence of an anomaly shows what distinguishes it from the serial order, however much else has changed."""
from support.check import run_search, write_scenario

SCENARIO = r"""
CREATE TABLE items (id int PRIMARY KEY, description text, is_seen bool, quantity int);
INSERT INTO items SELECT generate_series(1, 7), repeat('long text ', 50), false, 0;
-- @actor a
SELECT quantity FROM items WHERE id = 7 \gset
UPDATE items SET quantity = :quantity + 1 WHERE id = 7;
-- @actor b
UPDATE items SET is_seen = true, quantity = quantity + 10;
"""


def test_equal_rows_and_columns_are_omitted(tmp_path):
    [finding] = run_search(write_scenario(tmp_path, SCENARIO), status=1)["findings"]
    common_rows = "  13 removed or added rows of items that both orders have"
    assert finding["evidence"][:3] == ["This order leaves:", "  + items(id=7, quantity=1, ...)", common_rows]
    assert finding["evidence"][4:6] == ["  + items(id=7, quantity=11, ...)", common_rows]
