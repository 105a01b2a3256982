"""The options that say how to read a file: by setting, its type, what stands for its value, and the help."""

from typing import Any

COLUMNS: dict[str, tuple[Any, str, str]] = {
    "weekly": (bool, "", "Whole Sunday-Saturday weeks, dated by their Saturday."),
    "date_column": (str, "NAME", "The column of dates."),
    "report_column": (str, "NAME", "The column that says when each row's cases were reported."),
    "region_column": (list[str], "NAME", "A column that names the region. Repeat, widest first."),
    "group_column": (list[str], "NAME", "A further key that is not a place, such as the age group. Repeatable."),
    "value_column": (list[str], "NAME", "A column of counts. Repeatable."),
    "target_column": (str, "NAME", "A column that names each row's target."),
    "history_column": (list[str], "NAME", "A column of --history to learn from. Repeatable."),
    "columns": (str, "regions|targets", "What the columns of numbers are, in a file with no region column."),
    "count_rows": (bool, "", "Each row is one case."),
    "absent": (str, "zero|missing", "What a date with no row means."),
    "kind": (str, "total|new", "Running totals or new counts. For each target: cases=total,beds=new."),
    "incomplete": (int, "N", "How many of the newest periods are still being reported."),
    "date_order": (str, "dmy|mdy", "How to read dates such as 03/04/2020."),
    "decimal": (str, ".|,", "The decimal mark."),
}
