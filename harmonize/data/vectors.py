"""When a table is taken for vectors, such as embeddings, whose columns mean nothing one by one."""

from harmonize.core.rows import Rows
from harmonize.data.scaler import Scaler

WIDE = 64  # columns, beyond which a table of nothing but measurements is taken for vectors


def is_vectors(rows: Rows) -> bool:
    return isinstance(rows.codec, Scaler) and rows.table.shape[1] > WIDE
