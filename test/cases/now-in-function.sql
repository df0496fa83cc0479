-- kind: text that names the clock is parsed inside a function that takes all errors
-- setup
create table form(id int primary key, answer text);
insert into form values (1, '2020-01-01'), (2, 'no idea');
create table mark(at timestamptz);
insert into mark values ('2021-01-01');
create function try_time(answer text) returns timestamp with time zone language plpgsql immutable
  as $$begin return answer::timestamptz; exception when others then return null; end$$;
-- view
select id, try_time(answer) > (select max(at) from mark) as is_later from form;
-- step
insert into form values (3, ' NOW ');
-- step
insert into mark values (clock_timestamp());
-- step
delete from form where id = 3;
