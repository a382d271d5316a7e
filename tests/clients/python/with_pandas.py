"""pandas: frames to tables and back."""

import pandas as pd
import sqlalchemy as sa
from common import LITERALS, URL, raises, show

engine = sa.create_engine(URL)
frame = pd.DataFrame(
    {
        "count": [1, 2, 3],
        "share": [0.5, None, -1e100],
        "name": ["a", None, "é"],
        "flag": [True, False, True],
        "at": pd.date_range("2024-02-28", periods=3),
        "zoned": pd.date_range("2024-02-28", periods=3, tz="UTC"),
    }
)
frame.to_sql("frame", engine)
with raises(ValueError):
    frame.to_sql("frame", engine)
frame.to_sql("frame", engine, if_exists="replace")
frame.to_sql("frame", engine, if_exists="append", method="multi")

table = pd.read_sql_table("frame", engine).sort_values("index")
print(table.dtypes, table.to_csv(index=False))
query = sa.text("SELECT name, sum(count) FROM frame WHERE count > :n GROUP BY 1 ORDER BY 1")
show("chunk", pd.read_sql(query, engine, params={"n": 0}, chunksize=2))
show("value", pd.read_sql(f"SELECT {LITERALS}", engine).iloc[0])
