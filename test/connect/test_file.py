import datetime
import gzip
import itertools
import os
import shutil
import threading
import time
from decimal import Decimal

import pytest

ORDERS = "CREATE TABLE t (order_id int, name text, price numeric, day date)"
ROWS = [(1, 'Zoë, "Z"', Decimal("1234.5"), datetime.date(2024, 2, 1)), (2, None, None, None)]
HEADER, FIRST, SECOND = "order_id,name,price,day", '1,"Zoë, ""Z""",1234.5,2024-02-01', "2,,,"
CLEAN = f"{HEADER}\n{FIRST}\n{SECOND}\n"
SEMICOLONS = 'order_id;name;price;day\n1;"Zoë, ""Z""";1.234,5;01.02.2024\n2;;;\n'
ONE = '{"order_id": 1, "name": "Zo\\u00eb, \\"Z\\"", "price": 1234.5, "day": "2024-02-01"}'
TWO = '{"order_id": 2, "name": null}'


def save(path, content):
    """As a file that has been still for a while."""
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    os.utime(path, (time.time() - 10,) * 2)
    return path


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


def test_files_as_people_save_them_read_like_a_clean_one(db, program, tmp_path):
    db.execute(ORDERS)
    for name, content, *options in [
        ("clean.csv", CLEAN),
        ("windows.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("old-mac.csv", CLEAN.replace("\n", "\r")),
        ("unended.csv", CLEAN.rstrip()),
        ("tabs.txt", 'order_id\tname\tprice\tday\n1\tZoë, "Z"\t1234.5\t2024-02-01\n2\t\t\t\n'),
        ("german.csv", "sep=;\n" + SEMICOLONS, "--decimal=comma", "--date-order=dmy"),
        ("american.csv", CLEAN.replace("1234.5,2024-02-01", '"1,234.5",2/1/2024'),
         "--decimal=point", "--date-order=mdy"),
        ("titled.csv", f"Orders of 2024,,,\nName: Q1\n,,,\n\n{CLEAN}\n,,,\n"),
        ("headings.csv", CLEAN.replace(HEADER, "Order ID,NAME ,Price,Day")),
        ("spaced.csv",
         'order_id, name, price, day\n1, "Zoë, ""Z""", 1234.5, 2024-02-01\n2, , , \n'),
        ("reordered.csv", 'day,price,name,order_id\n2024-02-01,1234.5,"Zoë, ""Z""",1.0\n,,,2.0\n'),
        ("wide.csv", CLEAN.replace("\n", ",,\n")),
        ("joined.csv", f"{HEADER}\n{FIRST}\n\ufeff{HEADER}\n{SECOND}\n"),
        ("headless.csv", f"{FIRST}\n{SECOND}\n", "--no-header"),
        ("r.csv", CLEAN.replace("2,,,", "2,NA,NA,NA"), "--null=NA"),
        ("indexed.csv", f",{HEADER}\n0,{FIRST}\n1,{SECOND}\n", "--skip-unknown-fields"),
        ("latin.csv", CLEAN.encode("cp1252"), "--encoding=windows-1252"),
        ("packed.csv.gz", gzip.compress(CLEAN.encode())),
        ("clean.jsonl", f"{ONE}\n{TWO}\n"),
        ("windows.jsonl", f"\ufeff{ONE}\r\n\r\n  {TWO}"),
        ("camel.log", f"{ONE}\n{TWO}\n".replace("order_id", "orderId")),
        ("array.json", f"[{ONE},{TWO}]"),
        ("pretty.json", f"[\n  {ONE},\n  {TWO}\n]\n".replace(', "', ',\n    "')),
        ("documents.json", f"{ONE}\n{TWO}\n".replace(', "', ',\n  "')),
        ("epoch.jsonl", f"{ONE}\n{TWO}\n".replace('"2024-02-01"', "1706745600000"), "--epoch=ms"),
    ]:
        path = save(tmp_path / name, content)
        program.succeeds("source", "file", path, "--into", "t", "--name", name, *options)
        assert db.rows("DELETE FROM t RETURNING *") == ROWS, name


def test_other_files_get_a_message_that_names_the_cause(db, program, tmp_path):
    db.execute(f"{ORDERS}; ALTER TABLE t ADD at time")
    for name, content, cause in [
        ("a.csv", CLEAN.replace("2024-02-01", "01/02/2024"), "line 2: column \"day\": the order"),
        ("b.csv", SEMICOLONS.replace("1.234,5", "1.234"), "--decimal"),
        ("c.csv", CLEAN.replace("2024-02-01", "45323"), "--epoch"),
        ("d.csv", CLEAN.encode("utf-16"), "UTF-16"),
        ("e.csv", CLEAN.encode("cp1252"), "--encoding"),
        ("f.csv", f"{FIRST}\n", "--no-header"),
        ("g.csv", CLEAN + "3,a\n", "line 4: the record has 2 fields"),
        ("h.csv", CLEAN + '3,"a\n\nb",1,\n4,"open,,\n5,,,\n', "line 7: a quote is never closed"),
        ("i.csv", CLEAN.replace("price", "prize"), 'no column for the field "prize"'),
        ("j.csv", CLEAN + '3,"' + "x" * (40 << 20), "line 4: the record is longer than 16 MB"),
        ("k.csv.gz", gzip.compress(CLEAN.encode() * 50)[:-12], "ends too soon"),
        ("l.jsonl", f"{ONE[:30]}\n{TWO}\n", "line 1: invalid JSON"),
        ("m.jsonl", '{"price": NaN}\n', "line 1: invalid JSON"),
        ("n.jsonl", '{"name": "a", "Name": "b"}\n', "two fields"),
        ("o.jsonl", '{"at": 123456}\n', "the unit of"),
    ]:
        path = save(tmp_path / name, content)
        assert cause in program.fails("source", "file", path, "--into", "t"), name
    assert "found no file" in program.fails("source", "file", tmp_path / "none", "--into", "t")
    assert db.rows("TABLE t") == []


def test_a_missing_table_is_created(db, program, tmp_path):
    for name, content, columns, rows in [
        ("a.csv", "Report\n\nOrder ID;Name\n007;a,b\n", ["order_id", "name"], [("007", "a,b")]),
        ("b.jsonl", '{"data": [1.10]}\n5\n', ["data"], [('{"data": [1.10]}',), ("5",)]),
        ("c.log", "one\\\n\ntwo\r\n", ["line"], [("one\\",), ("",), ("two",)]),
    ]:
        program.succeeds("source", "file", save(tmp_path / name, content), "--into", name[0])
        assert db.rows(f"SELECT {'::text, '.join(columns)}::text FROM {name[0]}") == rows
    path = save(tmp_path / "d.csv", "1,a\n2,b\n")
    assert "may not be a header" in program.fails("source", "file", path, "--into", "d")


def test_row_labels_have_no_heading(db, program, tmp_path):
    for name, content, rows in [
            ("a", ",name\na,ann\nb,bob\n", [("a", "ann"), ("b", "bob")]),
            ("b", '"","name"\n"0","ann"\n"1","bob"\n', [("0", "ann"), ("1", "bob")]),
            ("c", ",,name\nx,a,ann\nx,b,bob\n", [("x", "a", "ann"), ("x", "b", "bob")]),
            ("d", ",k,name\n,a,ann\n", [("a", "ann")])]:
        path = save(tmp_path / f"{name}.csv", content)
        program.succeeds("source", "file", path, "--into", name)
        assert db.rows(f"TABLE {name}") == rows
    append(tmp_path / "a.csv", "c,cy\n")
    program.succeeds("source", "file", tmp_path / "a.csv", "--into", "a")
    assert db.rows("SELECT row_label, name FROM a")[2:] == [("c", "cy")]


def test_a_quoted_line_end_is_not_that_of_the_file(db, program, tmp_path):
    for name, content in [("a", '"id\r",note\n1,x\n2,z\n'), ("b", '"id\n",note\r1,x\r2,z\r'),
                          ("c", 'id;"no\rte\r"\r\n1;x\r\n2;z')]:
        path = save(tmp_path / f"{name}.csv", content)
        program.succeeds("source", "file", path, "--into", name)
        assert db.rows(f"TABLE {name}") == [("1", "x"), ("2", "z")]


def test_json_may_end_a_line_between_any_tokens(db, program, tmp_path):
    spread = '{"items":[\n{"x":1}\n]}\n'
    whole = {"items": [{"x": 1}]}
    for name, content, rows, bad in [
            ("a", spread, [whole], []),
            ("b", '{"a":1}\n' + spread + '{"a":{}\n,"b":\n{}}',
             [{"a": 1}, whole, {"a": {}, "b": {}}], []),
            ("c", '{"a":\n{"b":1}\n{"c":"\n{"d":1}\n', [{"b": 1}, {"d": 1}], [(1,), (3,)]),
            ("d", spread[:-3], [], [(1,)])]:
        path = save(tmp_path / f"{name}.json", content)
        program.succeeds("source", "file", path, "--into", name, "--dead-letter=dead")
        assert db.rows(f"TABLE {name}") == [(row,) for row in rows]
        assert sorted(db.rows("DELETE FROM dead RETURNING position")) == bad


def test_json_values_keep_their_meaning(db, program, tmp_path):
    db.execute("CREATE TABLE t (big numeric, tags text[], grid int[], doc jsonb, at timestamptz)")
    path = save(tmp_path / "a.jsonl", """\
        {"big": 12345678901234567890.1234567890, "tags": ["a\\"\\\\,}", null, "NULL"], "doc": "s"}
        {"grid": [[1, 2], [3, 4]], "tags": [], "doc": {"a": {"b": [1]}}, "at": -1.25}\n""")
    program.succeeds("source", "file", path, "--into", "t", "--epoch=s")
    assert db.multiset("TABLE t") == db.multiset(r"""VALUES
        (12345678901234567890.1234567890, ARRAY['a"\,}', NULL, 'NULL'], NULL, '"s"'::jsonb, NULL),
        (NULL, '{}', '{{1,2},{3,4}}', '{"a": {"b": [1]}}', to_timestamp(-1.25))""")


def test_a_rerun_takes_only_what_is_new(db, program, tmp_path):
    db.execute("CREATE TABLE t (k int PRIMARY KEY, v text)")
    path = tmp_path / "a.csv"
    arguments = ["source", "file", path, "--into", "t"]
    for content, loaded in [("k,v\n", 0), ("k,v\n1,a\n2,b", 2), ("k,v\n1,a\n2,b\n3,c\n", 1)]:
        path.unlink(missing_ok=True)
        save(path, content)
        assert f" {loaded} row" in program.succeeds(*arguments).stderr
        assert " 0 rows" in program.succeeds(*arguments).stderr

    save(path, "k,v\n1,a\n2,B\n3,c\n4,d")
    assert "has changed within the 4 lines" in program.fails(*arguments)
    program.succeeds(*arguments, "--upsert")
    assert db.rows("TABLE t ORDER BY k") == [(1, "a"), (2, "B"), (3, "c"), (4, "d")]
    append(path, "og\n")
    assert "line 5: the line has grown" in program.fails(*arguments, "--upsert")


def test_content_that_comes_again_is_loaded_again(db, program, tmp_path):
    db.execute("CREATE TABLE keyed (k int PRIMARY KEY, v text); CREATE TABLE days (LIKE keyed)")
    for day, value in enumerate(["a", "bb", "a", "bb"]):
        path = tmp_path / "settings.csv"
        path.write_text(f"k,v\n1,{value}\n")
        program.succeeds("source", "file", path, "--into", "keyed", "--upsert")
        assert db.rows("TABLE keyed") == [(1, value)]
        path = path.rename(tmp_path / f"day{day}.csv")
        program.succeeds("source", "file", tmp_path, "--into", "days")
        path.unlink()
    assert db.rows("SELECT v FROM days") == [("a",), ("bb",), ("a",), ("bb",)]


def rename(path, number):
    path.rename(f"{path}.{number}")


def copy_and_truncate(path, number):
    shutil.copy(path, f"{path}.{number}")
    os.truncate(path, 0)


def compress(path, number):
    path.with_name(f"{path.name}-{number}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, compress])
@pytest.mark.parametrize("given", ["app.txt", "."])
def test_rotations_between_runs_lose_nothing(db, program, tmp_path, rotate, given):
    path = tmp_path / "app.txt"
    if given != ".":
        save(tmp_path / "app.txt.9", "from before the first run\n")
    append(path, "1\n")
    program.succeeds("source", "file", tmp_path / given, "--into", "t")
    for number in (2, 3):
        append(path, f"{number}\n")
        rotate(path, number)
    append(path, "4\n")
    for _ in range(2):
        program.succeeds("source", "file", tmp_path / given, "--into", "t")
    assert db.rows("SELECT line::int FROM t ORDER BY 1") == [(1,), (2,), (3,), (4,)]


def test_a_copy_that_the_log_has_outgrown_is_not_loaded(db, program, tmp_path):
    path = tmp_path / "app.log"
    for step in [lambda: append(path, "1\n"),
                 lambda: (shutil.copy(path, f"{path}.1"), append(path, "2\n")),
                 lambda: path.write_text("3\n"), lambda: None]:
        step()
        program.succeeds("source", "file", path, "--into", "t")
    assert db.rows("TABLE t") == [("1",), ("2",), ("3",)]


def test_a_directory_is_followed(db, program, tmp_path):
    db.execute("CREATE TABLE t (a int, b int, _file text)")
    process = program.start("source", "file", tmp_path, "--into", "t", "-f", "--pattern=*.csv")
    (tmp_path / "sub").mkdir()
    for name in ["one.csv", "sub/same.csv", ".hidden.csv", "notes.txt"]:
        append(tmp_path / name, "a,b\n1,2\n")
    append(tmp_path / "two.csv", "b;a\n4;3\n6;5")
    query = f"SELECT a, b, replace(_file, '{tmp_path}/', '') FROM t ORDER BY 3, 1"
    rows = [(1, 2, "one.csv"), (1, 2, "sub/same.csv"), (3, 4, "two.csv")]
    program.wait_for_rows(query, rows)
    program.wait_for_rows("SELECT behind FROM live_views.connectors", [(3,)])
    (tmp_path / "one.csv").rename(tmp_path / "moved.csv")
    append(tmp_path / "two.csv", "5\n")
    program.wait_for_rows(query, [*rows, (55, 6, "two.csv")])
    process.terminate()
    assert process.wait(60) == 0


def test_kills_while_a_log_grows_and_rotates(db, program, tmp_path):
    db.execute("CREATE TABLE t (n int, note text)")
    path = tmp_path / "app.csv"
    numbers, done = itertools.count(1), threading.Event()

    def write():
        for turn in itertools.count():
            text = "n,note\n" + "".join(f'{next(numbers)},"a\nb"\n' for _ in range(4000))
            for at in range(0, len(text), 1009):  # Most writes end within a record.
                append(path, text[at:at + 1009])
                time.sleep(0.005)
            if done.is_set():
                return
            [rename, copy_and_truncate, compress][turn % 3](path, turn)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        program.kill_repeatedly(["source", "file", path, "--into", "t", "--follow"],
                                program.rows_loaded)
    finally:
        done.set()
        writer.join()
    program.succeeds("source", "file", path, "--into", "t")
    assert db.rows("SELECT count(*), count(DISTINCT n), max(n) FROM t WHERE note = E'a\\nb'") == [
        (next(numbers) - 1,) * 3]
