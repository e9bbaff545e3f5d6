-- The functions for SQL callers run as the schema's owner, so that a caller needs no
-- privilege on any table. Nobody else may call one until they are allowed to.
do $$
declare
    f regprocedure;
begin
    for f in
        select oid from pg_proc
        where pronamespace = (select relnamespace from pg_class where oid = 'pgfan.streams'::regclass)
          and proname in ('append', 'create', 'renew', 'close', 'cancel', 'read', 'text', 'enqueue')
    loop
        execute format('alter function %s security definer set search_path = pg_catalog, pg_temp', f);
        execute format('revoke execute on function %s from public', f);
    end loop;
end $$;

-- Lets a role call some of those functions, in all their forms. 'jobs' is the view.
create function pgfan.allow(role text, variadic names text[]) returns void language plpgsql as $$
declare
    home constant regnamespace := (select relnamespace from pg_class where oid = 'pgfan.streams'::regclass);
    name text;
    f    regprocedure;
begin
    execute format('grant usage on schema %s to %I', home, role);
    foreach name in array names loop
        if name = 'jobs' then
            execute format('grant select on pgfan.jobs to %I', role);
            continue;
        end if;
        for f in select oid from pg_proc where pronamespace = home and proname = name and prosecdef loop
            execute format('grant execute on function %s to %I', f, role);
        end loop;
        if not found then
            perform pgfan._fail('invalid', format(
                '%s is not append, create, renew, close, cancel, read, text, enqueue or jobs', to_json(left(name, 64))));
        end if;
    end loop;
end $$;
revoke execute on function pgfan.allow from public;
