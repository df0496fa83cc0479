-- kind: a function is replaced that only a domain's check calls
-- setup
create function is_valid(int) returns bool language plpgsql immutable as $$begin return $1 > 0; end$$;
create domain amount as int check (is_valid(value));
create function try_amount(n int) returns int language plpgsql immutable
  as $$begin return n::public.amount; exception when check_violation then return null; end$$;
create table sale(n int);
insert into sale values (1), (10);
-- view
select n, try_amount(n) from sale;
-- step
create or replace function is_valid(int) returns bool language plpgsql immutable as $$begin return $1 > 5; end$$;
