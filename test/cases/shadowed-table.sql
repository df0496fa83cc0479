-- kind: a new table hides the one that a function's name stood for
-- recomputed: a function with a SET clause cannot be inlined
-- setup
create schema first; create schema second;
create table second.rate(code text primary key, factor int);
insert into second.rate values ('a', 2);
create table sale(id int primary key, code text, amount int);
insert into sale values (1, 'a', 10);
create function factor_of(text) returns int language sql stable set search_path = first, second
  as $$select factor from rate where code = $1$$;
-- view
select id, amount * factor_of(code) as total from sale;
-- step
create table first.rate as select 'a'::text as code, 5 as factor;
-- step
update first.rate set factor = 7;
