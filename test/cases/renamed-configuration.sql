-- kind: two text search configurations swap their names
-- setup
create text search configuration docs (copy = english);
create text search configuration spare (copy = simple);
create table page(id int primary key, body text);
insert into page values (1, 'the running dogs');
create function words(text) returns text language sql immutable strict set search_path = public
  as $$select to_tsvector('docs', $1)::text$$;
-- view
select id, words(body) as w from page;
-- step
begin;
alter text search configuration docs rename to former;
alter text search configuration spare rename to docs;
commit;
