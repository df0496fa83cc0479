-- kind: a function is replaced that is reached only through a stored body
-- setup
create table sale(id int primary key, rule text);
insert into sale values (1, 'a');
create function deepest(int) returns int language sql immutable return $1 + 1;
create function middle(int) returns int language sql immutable return deepest($1);
create function top(int) returns int language plpgsql immutable
  as $$begin return public.middle($1); end$$;
-- view
select id, top(id) from sale;
-- step
create or replace function deepest(int) returns int language sql immutable return $1 + 2;
