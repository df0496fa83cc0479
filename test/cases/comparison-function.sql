-- kind: the function by which a type is sorted is replaced
-- setup
set client_min_messages = warning;
create type grade;
create function grade_in(cstring) returns grade language internal immutable strict as 'int4in';
create function grade_out(grade) returns cstring language internal immutable strict as 'int4out';
create type grade (input = grade_in, output = grade_out, like = int);
create cast (grade as int) without function;
create function compare(grade, grade) returns int language sql immutable return $1::int - $2::int;
create function is_less(grade, grade) returns bool language sql immutable return compare($1, $2) < 0;
create function is_same(grade, grade) returns bool language sql immutable return compare($1, $2) = 0;
create operator < (leftarg = grade, rightarg = grade, function = is_less);
create operator = (leftarg = grade, rightarg = grade, function = is_same);
create operator class grade_order default for type grade using btree
  as operator 1 <, operator 3 =, function 1 compare(grade, grade);
create table exam(id int primary key, result grade);
insert into exam values (1, '1'), (2, '2'), (3, '3');
-- view
select id from exam order by result limit 1;
-- step
create or replace function compare(grade, grade) returns int language sql immutable return $2::int - $1::int;
