"""Variances, correlations, regressions, skewness and kurtosis."""

from functools import partial

from sparkcube.engines.duckdb.translating.rowsets import Rowset
from sparkcube.engines.duckdb.translating.signatures import Translation, implicit
from sparkcube.engines.duckdb.translating.values import Typed, fill_by_name, require

# In these forms {0} is the number of rows, {1} the covariance, {2} the variance of x and {3} that of y, all as of a
# population. {4} and {5} are the means of x and y.
_OF_PAIRS = {
    "covar_pop": "{1}",
    "covar_samp": "({1} * {0} / nullif({0} - 1, 0))",
    "corr": "CASE WHEN {0} < 2 THEN NULL WHEN {2} * {3} = 0 THEN error('corr of a constant divides by zero') "
    "ELSE {1} / sqrt({2} * {3}) END",
    "regr_sxy": "({1} * {0})",
    "regr_sxx": "({2} * {0})",
    "regr_syy": "({3} * {0})",
    "regr_slope": "({1} / nullif({2}, 0))",
    "regr_intercept": "({5} - {1} / nullif({2}, 0) * {4})",
    "regr_r2": "CASE WHEN {2} = 0 THEN NULL WHEN {3} = 0 THEN 1 ELSE {1} * {1} / ({2} * {3}) END",
}
# In these, {0} to {3} are the means of the first to fourth powers of the distances from some point.
_SHAPES = {
    "skewness": "({2} - 3 * {0} * {1} + 2 * pow({0}, 3)) / pow({1} - pow({0}, 2), 1.5)",
    "kurtosis": "({3} - 4 * {0} * {2} + 6 * pow({0}, 2) * {1} - 3 * pow({0}, 4)) / pow({1} - pow({0}, 2), 2) - 3",
}


def where_both(value: Typed, other: Typed) -> Typed:
    """A value, in the rows where the other is not NULL either."""
    return Typed(f"CASE WHEN {other.sql} IS NOT NULL THEN {value.sql} END", value.type)


def _covariance(rows: Rowset, x: Typed, y: Typed) -> Typed:
    # Rounding must not give a constant any spread. The last term makes it NaN where Spark's is: after any infinity.
    constant = " OR ".join(dict.fromkeys(f"{rows.of('min', v.sql)} = {rows.of('max', v.sql)}" for v in (x, y)))
    covariance = f"CASE WHEN {constant} THEN 0 ELSE {rows.of('covar_pop', f'{x.sql}, {y.sql}')} END"
    return Typed(f"({covariance} + 0 * ({rows.of('avg', x.sql)} * {rows.of('avg', y.sql)}))", "double")


def _spread(form: str, rows: Rowset, value: Typed) -> Typed:
    x = implicit(value, "double")
    return Typed(form.format(rows.of("count", x.sql), _covariance(rows, x, x).sql), "double")


def _of_pairs(form: str, rows: Rowset, y: Typed, x: Typed) -> Typed:
    require(not rows.distinct)
    x, y = implicit(x, "double"), implicit(y, "double")
    x, y = where_both(x, y), where_both(y, x)
    moments = [_covariance(rows, a, b).sql for a, b in ((x, y), (x, x), (y, y))]
    return Typed(form.format(rows.of("count", x.sql), *moments, rows.of("avg", x.sql), rows.of("avg", y.sql)), "double")


def _shape(form: str, rows: Rowset, value: Typed) -> Typed:
    """From the distances to the mean: DuckDB's own sums of powers lose their digits when the mean is large."""
    x = implicit(value, "double")
    mean = Typed(rows.of("avg", x.sql), "double")
    distances = Typed(fill_by_name("list_transform({0}, lambda x: x - {1})", rows.listed(x), mean), "array<double>")
    powers = [Typed(f"list_avg(list_transform({{0}}, lambda x: pow(x, {n})))", "double") for n in (1, 2, 3, 4)]
    shape = fill_by_name(fill_by_name(form, *powers), distances)
    return Typed(f"CASE WHEN {_covariance(rows, x, x).sql} <> 0 THEN {shape} END", "double")


MOMENTS: dict[str, Translation] = {
    "var_pop": partial(_spread, _OF_PAIRS["covar_pop"]),
    "stddev_pop": partial(_spread, f"sqrt({_OF_PAIRS['covar_pop']})"),
    **dict.fromkeys(("variance", "var_samp"), partial(_spread, _OF_PAIRS["covar_samp"])),
    **dict.fromkeys(("std", "stddev", "stddev_samp"), partial(_spread, f"sqrt({_OF_PAIRS['covar_samp']})")),
    **{name: partial(_of_pairs, form) for name, form in _OF_PAIRS.items()},
    **{name: partial(_shape, form) for name, form in _SHAPES.items()},
}
