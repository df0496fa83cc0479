-- kind: a cast and a type that only a procedural body uses change
-- setup
create type mood as enum ('sad', 'glad');
create table person(id int primary key);
insert into person values (1), (2);
create function mood_text(mood) returns text language sql immutable return 'a mood';
create function describe(int) returns text language plpgsql immutable
  as $$begin return ((enum_range(null::public.mood))[$1])::text; end$$;
-- view
select id, describe(id) from person;
-- step
alter type mood add value 'calm' before 'sad';
-- step
create cast (mood as text) with function mood_text(mood);
-- step
drop cast (mood as text);
