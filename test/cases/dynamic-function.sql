-- kind: a function is replaced that is reached only through a name made at run time
-- setup
create table sale(id int primary key, rule text);
insert into sale values (1, 'a');
create function rule_a(int) returns int language sql immutable return $1 + 1;
create function apply(text, int) returns int language plpgsql immutable
  as $$declare n int; begin execute format('select public.rule_%s($1)', $1) into n using $2; return n; end$$;
-- view
select id, apply(rule, id) from sale;
-- step
create or replace function rule_a(int) returns int language sql immutable return $1 + 3;
