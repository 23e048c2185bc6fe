"""DuckDB SQL over the user's files. It reads local files, and can neither write nor reach a network."""

import re
from collections.abc import Callable, Mapping

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.io.parts import MAX_ROWS, matches
from recsys.io.tables import Table

_SANDBOX = (
    "SET autoinstall_known_extensions = false; SET autoload_known_extensions = false; "
    "SET python_enable_replacements = false; SET temp_directory = ''; SET allowed_directories = ['/']; "
    "SET enable_external_access = false; SET lock_configuration = true"
)
_READS = re.compile(
    r"read_(csv|json|ndjson|parquet)\w*|parquet_scan|json_(each|tree)|unnest|range|generate_series"
)
"""The table functions that a query may call. Some others, such as enable_logging, write files."""
_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?$"


def run_query(option: str, sql: str, tables: Mapping[str, Callable[[], Table]], zone: str) -> pa.Table:
    """`tables` are read only if the query names them. `option` is what messages call the query."""
    try:
        with duckdb.connect() as database:
            database.execute("SET TimeZone = ?", [zone])
            database.execute(_SANDBOX)
            if [one.type for one in database.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
                raise InputError(f"{option}: give one SELECT statement. A query cannot change anything.")
            [(functions, names)] = database.sql(
                "SELECT tree->>'$..function.function_name', tree->>'$..table_name' "
                "FROM (SELECT json_serialize_sql(?) AS tree)",
                params=[sql],
            ).fetchall()
            if barred := [name for name in functions if not _READS.fullmatch(name.lower())]:
                raise InputError(
                    f"{option}: {barred[0]}() is not allowed. Use read_csv, read_json or read_parquet."
                )
            for name in tables.keys() & set(map(str.lower, names)):
                _register(database, name, tables[name]())
            result = database.sql(sql)
            # As text, a JSON value would keep its quotes.
            columns = (
                f"#{at}->>'$' AS {_name(name)}" if str(kind) == "JSON" else f"#{at} AS {_name(name)}"
                for at, (name, kind) in enumerate(zip(result.columns, result.types, strict=True), 1)
            )
            return result.project(", ".join(columns)).limit(MAX_ROWS + 1).to_arrow_table()
    except duckdb.Error as error:
        choices = ", or ".join(
            [*(f"FROM {name}" for name in tables), "a local file, as in FROM 'orders.csv'"]
        )
        raise InputError(f"{option}: {str(error).strip()}\nA query can read {choices}.") from None


def _register(database: duckdb.DuckDBPyConnection, name: str, table: Table) -> None:
    """A column of JSON text becomes a struct, so that `user.id` works for every form of file."""
    cells, columns = pa.table({key: _sql_column(table, key) for key in table.names}), []
    database.register(f"{name}_cells", cells)
    for key, column in zip(map(_name, table.names), cells.columns, strict=True):
        value = key
        if column.type == pa.string() and pc.all(pc.match_substring_regex(column, r"^[{\[]")).as_py():
            found = f"json_group_structure(TRY_CAST({key} AS JSON)), bool_and(json_valid({key}))"
            [(shape, is_json)] = database.sql(f"SELECT {found} FROM {name}_cells").fetchall()
            if is_json:  # A field whose type varies becomes text.
                shape = re.sub(r'"JSON"(?!:)', '"VARCHAR"', shape).replace("'", "''")
                value = f"from_json({key}, '{shape}')"
        columns.append(f"{value} AS {key}")
    database.execute(f"CREATE VIEW {name} AS SELECT {', '.join(columns)} FROM {name}_cells")


def _name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _sql_column(table: Table, name: str) -> pa.ChunkedArray:
    """Empty cells are NULL. Text becomes numbers only if no value would change, so `007` stays text."""
    if (typed := table.typed(name)) is not None:
        return typed
    text = table.text(name)
    column = pc.if_else(pc.equal(text, ""), None, text)
    if not len(filled := column.drop_null()) or not matches(filled, _NUMBER).all():
        return column
    return column.cast(pa.float64() if matches(filled, r"\.").any() else pa.int64())
