-- kind: text that names the clock is parsed as a field of a record
-- setup
create table form(id int primary key, doc jsonb);
insert into form values (1, '{"at": "2020-01-01", "note": "now"}'), (2, '{"at": "now"}');
create table mark(at timestamptz);
insert into mark values ('2021-01-01');
-- view
select id, at > (select max(at) from mark) as is_later from form, jsonb_to_record(doc) as r(at timestamptz);
-- step
insert into mark values (clock_timestamp());
