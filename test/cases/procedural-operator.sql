-- kind: an operator that only a procedural body names is made anew, and its function is replaced
-- setup
create table pair(a int, b int);
insert into pair values (6, 3);
create operator ### (leftarg = int, rightarg = int, function = int4pl);
create function scaled(int, int) returns int language sql immutable return $1 * 100 + $2;
create function combine(int, int) returns int language plpgsql immutable set search_path = public
  as $$begin return $1 ### $2; end$$;
-- view
select a, combine(a, b) as c from pair;
-- step
begin;
drop operator ### (int, int);
create operator ### (leftarg = int, rightarg = int, function = scaled);
commit;
-- step
create or replace function scaled(int, int) returns int language sql immutable return $1 - $2;
