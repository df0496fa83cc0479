-- kind: the name in a procedural body comes to stand for another function
-- setup
create schema first; create schema second; create schema spare;
create function second.bonus(int) returns int language sql immutable return $1 + 1;
create function spare.bonus(int) returns int language sql immutable return $1 + 100;
create table sale(id int primary key, amount int);
insert into sale values (1, 10);
create function total(int) returns int language plpgsql immutable set search_path = first, second
  as $$begin return bonus($1); end$$;
-- view
select id, total(amount) from sale;
-- step
create function first.bonus(int) returns int language sql immutable return $1 + 10;
-- step
begin;
alter schema first rename to former;
alter schema spare rename to first;
commit;
