"""How large a table may be."""

from harmonize.common.errors import InputError

LIMITS = {
    "rows": 5_000_000,
    "columns": 2_000,
    "cells": 100_000_000,
    "categories in a feature": 200_000,
    "bytes when unpacked": 1_000_000_000,
}


def check_limit(what: str, count: int) -> None:
    if count > LIMITS[what]:
        raise InputError(f"more than the limit of {LIMITS[what]:,} {what}. Use a smaller extract.")


def check_shape(rows: int, columns: int) -> None:
    check_limit("rows", rows)
    check_limit("columns", columns)
    check_limit("cells", rows * columns)
