-- kind: a dictionary that only a function's body names is changed
-- setup
create text search dictionary stems (template = snowball, language = english);
create table page(id int primary key, word text);
insert into page values (1, 'the'), (2, 'running');
create function stem(text) returns text[] language plpgsql immutable
  as $$begin return pg_catalog.ts_lexize('public.stems', $1); end$$;
-- view
select id, stem(word) from page;
-- step
alter text search dictionary stems (stopwords = english);
