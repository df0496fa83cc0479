-- kind: a polymorphic body stands for another function with each type of argument
-- setup
create table item(id int primary key, name text);
insert into item values (1, 'pen');
create function label(int) returns text language sql immutable return 'number';
create function label(text) returns text language sql immutable return 'word';
create function show(anyelement) returns text language sql immutable as $$select public.label($1)$$;
-- view
select show(id) as a, show(name) as b from item;
-- step
create or replace function label(text) returns text language sql immutable return 'text';
