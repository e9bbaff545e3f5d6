-- How jobs move through the queue. Nothing that a worker calls waits for a job's
-- lock, and all of it but _complete_job needs READ COMMITTED.

-- Moves locked jobs to the history, and returns their keys, one for each job.
create function pgfan._retire_jobs(locked tid[], final_status text) returns text[] language plpgsql as $$
declare
    keys text[];
begin
    with gone as (
        delete from pgfan.job_queue where ctid = any (locked) returning *
    ), kept as (
        insert into pgfan.finished_jobs
        select id, created_at, run_at, started_at, statement_timestamp(), priority, attempts, max_attempts, claims,
               final_status, kind, key, dedupe_key, args, errors
        from gone)
    select coalesce(array_agg(key), '{}') into keys from gone;
    return keys;
end $$;

-- Retires one locked job, and leaves handing on its key to the next worker that looks.
create function pgfan._retire_job(locked tid, final_status text) returns void language plpgsql as $$
begin
    insert into pgfan.job_wakes (key)
    select key from unnest(pgfan._retire_jobs(array[locked], final_status)) key where key is not null;
end $$;

create function pgfan._job_error(attempt integer, message text) returns jsonb language sql
return jsonb_build_array(jsonb_build_object(
    'attempt', attempt, 'error', message, 'at', to_char(clock_timestamp() at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')));

-- Ends the attempt of a locked job without success. One without a message doesn't
-- count. Without retry_in, or attempts to spare, the job has failed for good.
create function pgfan._end_attempt(locked_id bigint, message text, retry_in interval) returns void language plpgsql as $$
declare
    job record;
begin
    update pgfan.job_queue
    set attempts = attempts - (message is null)::integer, worker_id = null,
        errors = case when message is null then errors else coalesce(errors, '[]') || pgfan._job_error(attempts, message) end,
        run_at = case when retry_in is null or message is not null and attempts >= max_attempts then run_at
                      else clock_timestamp() + retry_in end,
        state = case when retry_in > '0' then 'delayed' else 'ready' end
    where id = locked_id
    returning ctid as place, cancelling, retry_in is null or attempts >= max_attempts as spent into job;
    if job.cancelling or job.spent then
        perform pgfan._retire_job(job.place, case when job.cancelling then 'cancelled' else 'failed' end);
    end if;
end $$;

-- Begins each of a worker's transactions. The lock, which writes nothing, keeps
-- the lease from being reclaimed until this one is over.
create function pgfan._hold_lease(worker integer, renew_for interval) returns void language plpgsql as $$
begin
    perform pg_advisory_xact_lock('pgfan.workers'::regclass::integer, worker);
    perform from pgfan.workers where id = worker and expires_at > clock_timestamp();
    if not found then
        perform pgfan._fail('fenced', 'the worker''s lease has run out');
    elsif renew_for is not null then
        update pgfan.workers set expires_at = clock_timestamp() + renew_for where id = worker;
    end if;
end $$;

create function pgfan._running_jobs(worker integer) returns table (job_id bigint, claim integer, cancel boolean)
language plpgsql as $$
begin
    return query select id, claims, cancelling from pgfan.job_queue where worker_id = worker;
end $$;

-- Of these claims, those that still stand although they were reported: somebody had their rows locked.
create function pgfan._unsettled(ids bigint[], tokens integer[]) returns bigint[] language plpgsql as $$
begin
    return array(select u.id from unnest(ids, tokens) u (id, token)
                 where (select claims = u.token and state = 'running' from pgfan.job_queue where id = u.id));
end $$;

create function pgfan._end_attempts(ids bigint[], tokens integer[], messages text[], retry_ins interval[]) returns bigint[]
language plpgsql as $$
begin
    perform pgfan._end_attempt(u.id, u.message, u.retry_in)
    from unnest(ids, tokens, messages, retry_ins) u (id, token, message, retry_in), lateral (
        select from pgfan.job_queue where id = u.id and claims = u.token and state = 'running' for update skip locked) locked;
    return pgfan._unsettled(ids, tokens);
end $$;

-- Makes the first waiting job of each key its head, and returns their kinds. The
-- caller knows that the keys have none. It picks first and only then skips what
-- is locked, or a later job would overtake.
create function pgfan._promote(keys text[], exclusive boolean, out kinds text[], out left_wakes boolean) language plpgsql as $$
declare
    firsts   tid[];
    promoted text[];
    pending  text[];
begin
    select array_agg(w.ctid), array_agg(k) into firsts, pending from unnest(keys) k, lateral (
        select ctid from pgfan.job_queue where state = 'waiting' and key between k and k order by key, turn limit 1) w;
    with heads as (
        update pgfan.job_queue set state = pgfan._due_state(run_at)
        where ctid = any (array(select ctid from pgfan.job_queue where ctid = any (firsts) for update skip locked))
        returning kind, key)
    select array_agg(distinct kind), array_agg(key) into kinds, promoted from heads;

    -- A key that looks empty may have a job that is just committing. Whoever takes
    -- that job's wake would still see the old head, unless the caller keeps them out.
    if not exclusive then
        pending := keys;
    end if;
    left_wakes := coalesce(cardinality(promoted), 0) < coalesce(cardinality(pending), 0);
    if left_wakes then
        insert into pgfan.job_wakes (key) select unnest(pending) except select unnest(promoted);
    end if;
end $$;

-- Completes jobs, hands on their keys and those that were woken, and makes due
-- jobs ready. It returns the kinds that got work, and whether to call again soon.
create function pgfan._advance(ids bigint[], tokens integer[], max_rows integer,
                               out unsettled bigint[], out kinds text[], out again boolean)
language plpgsql as $$
declare
    keys      text[];
    woken     text[];
    exclusive boolean;
    due       record;
begin
    again := false;
    if cardinality(ids) > 0 then
        keys := pgfan._retire_jobs(array(
            select locked.ctid from unnest(ids, tokens) u (id, token), lateral (
                select ctid from pgfan.job_queue where id = u.id and claims = u.token and state = 'running' for update skip locked) locked),
            'completed');
        if cardinality(keys) < cardinality(ids) then
            unsettled := pgfan._unsettled(ids, tokens);
        end if;
        keys := array_remove(keys, null);
    end if;

    perform from pgfan.job_wakes order by id limit 1;
    again := found;
    if again or cardinality(keys) > 0 then
        -- One at a time takes wakes, and nobody waits for it.
        exclusive := pg_try_advisory_xact_lock('pgfan.job_wakes'::regclass::integer, 0);
        if exclusive and again then
            with taken as (
                delete from pgfan.job_wakes where ctid = any (array(select ctid from pgfan.job_wakes order by id limit max_rows))
                returning key)
            select array_agg(distinct key), count(*) = max_rows into woken, again from taken;
            keys := array(select unnest(keys) union select k from unnest(woken) k where (
                select true from pgfan.job_queue where key = k and state <> 'waiting' and key is not null limit 1) is null);
        end if;
        select p.kinds, again or p.left_wakes into kinds, again from pgfan._promote(keys, exclusive) p;
    end if;

    with readied as (
        update pgfan.job_queue set state = 'ready' where ctid = any (array(
            select ctid from pgfan.job_queue where state = 'delayed' and run_at <= statement_timestamp()
            order by run_at limit max_rows for update skip locked))
        returning kind)
    select array_agg(distinct kind) as kinds, count(*) = max_rows as more into due from readied;
    kinds := kinds || due.kinds;
    again := again or due.more;
end $$;

-- Claims up to a number of jobs of each kind.
create function pgfan._claim(worker integer, kinds text[], slots integer[], attempt_limits integer[])
returns setof pgfan.job_queue language plpgsql as $$
begin
    return query
        update pgfan.job_queue
        set state = 'running', worker_id = worker, attempts = attempts + 1, claims = claims + 1, started_at = statement_timestamp(),
            max_attempts = coalesce(max_attempts, attempt_limits[array_position(kinds, kind)])
        where ctid = any (array(
            select ready.ctid from unnest(kinds, slots) u (kind, free), lateral (
                select ctid from pgfan.job_queue q where q.state = 'ready' and q.kind = u.kind
                order by q.priority, q.turn limit u.free for update skip locked) ready))
        returning *;
end $$;

-- How long until a delayed job is due, if that is within a horizon.
create function pgfan._next_due(horizon interval) returns interval language plpgsql as $$
begin
    return (select run_at - clock_timestamp() from pgfan.job_queue
            where state = 'delayed' and run_at < statement_timestamp() + horizon order by run_at limit 1);
end $$;

-- Completes a job inside its handler's transaction, at any isolation level.
create function pgfan._complete_job(job_id bigint, token integer) returns boolean language plpgsql as $$
declare
    place tid;
begin
    select ctid into place from pgfan.job_queue where id = job_id and claims = token and state = 'running' for update;
    perform pgfan._retire_job(place, 'completed');
    return place is not null;
end $$;

-- Takes back the jobs of workers whose lease has run out, and returns how many.
-- Those that have been through this before come back at different times, so that
-- one which crashes its worker doesn't use up the attempts of the others.
create function pgfan._reclaim(max_rows integer) returns integer language plpgsql as $$
declare
    worker integer;
    taken  integer;
    total  integer := 0;
begin
    for worker in select id from pgfan.workers where expires_at <= clock_timestamp() order by id loop
        continue when not pg_try_advisory_xact_lock('pgfan.workers'::regclass::integer, worker);
        continue when not exists (select from pgfan.workers where id = worker and expires_at <= clock_timestamp());
        select count(pgfan._end_attempt(id, 'the worker''s lease ran out: it crashed, stalled or lost the database',
                                        random() * least(attempts - 1, 30) * interval '1 s'))
        into taken from (
            select id, attempts from pgfan.job_queue where worker_id = worker limit max_rows - total for update skip locked) locked;
        total := total + taken;
        delete from pgfan.workers where id = worker and not exists (select from pgfan.job_queue where worker_id = worker);
        exit when total = max_rows;
    end loop;
    return total;
end $$;

create function pgfan._prune_jobs(statuses text[], ages interval[], max_rows integer) returns integer language plpgsql as $$
declare
    pruned integer;
begin
    delete from pgfan.finished_jobs where ctid = any (array(
        select old.ctid from unnest(statuses, ages) u (status, age), lateral (
            select ctid from pgfan.finished_jobs f where f.status = u.status and f.finished_at < now() - u.age
            order by f.finished_at limit max_rows for update skip locked) old));
    get diagnostics pruned = row_count;
    return pruned;
end $$;

-- Whether any live worker takes jobs of a kind.
create function pgfan._handled(kind text) returns boolean language sql stable
return exists (select from pgfan.workers where kind = any (kinds) and expires_at > now());

-- Kinds whose jobs are ready, and that no worker takes. It steps from kind to kind in the index.
create function pgfan._unhandled_kinds() returns setof text language plpgsql stable as $$
declare
    current text collate "C" := '';
begin
    for i in 1..100 loop
        select kind into current from pgfan.job_queue where state = 'ready' and kind > current order by kind limit 1;
        exit when not found;
        if not pgfan._handled(current) then
            return next current;
        end if;
    end loop;
end $$;

create function pgfan._refuse_change(job_id bigint, change text) returns void language plpgsql as $$
declare
    current constant text := (select status from pgfan.jobs where id = job_id);
begin
    if current is null then
        perform pgfan._fail('not_found', format('job %s does not exist, or has been pruned', job_id));
    end if;
    perform pgfan._fail('conflict', format('job %s is %s, so it can''t be %s', job_id, current, change));
end $$;

create function pgfan._cancel_job(job_id bigint) returns void language plpgsql as $$
declare
    job record;
begin
    select ctid as place, state into job from pgfan.job_queue where id = job_id for update;
    if job.state = 'running' then
        update pgfan.job_queue set cancelling = true where id = job_id;
    elsif job.state is not null then
        perform pgfan._retire_job(job.place, 'cancelled');
    elsif not exists (select from pgfan.finished_jobs where id = job_id and status = 'cancelled') then
        perform pgfan._refuse_change(job_id, 'cancelled');
    end if;
end $$;

-- Makes a pending job due, or puts a failed or cancelled one at the back of its key with an attempt to spare.
create function pgfan._retry_job(job_id bigint) returns void language plpgsql as $$
declare
    job pgfan.finished_jobs;
begin
    delete from pgfan.finished_jobs where id = job_id and status in ('failed', 'cancelled') returning * into job;
    if not found then
        update pgfan.job_queue set run_at = least(run_at, now()), state = case when state = 'delayed' then 'ready' else state end
        where id = job_id and state <> 'running';
        if not found then
            perform pgfan._refuse_change(job_id, 'retried');
        end if;
        return;
    elsif job.max_attempts = 0 then
        perform pgfan._fail('conflict', format('job %s holds its row only as text, so it can''t be retried', job_id));
    end if;

    insert into pgfan.job_queue (id, created_at, run_at, started_at, priority, attempts, max_attempts, claims,
                                 state, kind, key, dedupe_key, args, errors)
    values (job.id, job.created_at, now(), job.started_at, job.priority, job.attempts,
            case when job.attempts < job.max_attempts then job.max_attempts when job.attempts > 0 then job.attempts + 1 end, job.claims,
            case when job.key is null then 'ready' else 'waiting' end, job.kind, job.key, job.dedupe_key, job.args, job.errors)
    on conflict (kind, dedupe_key) where dedupe_key is not null do nothing;
    if not found then
        perform pgfan._fail('conflict', format('job %s has the dedupe key of a job that is unfinished', job_id));
    end if;
    insert into pgfan.job_wakes (key) select job.key where job.key is not null;
end $$;

-- The jobs that are no longer as they were seen. One that is missing has a null id.
create function pgfan._changed_jobs(ids bigint[], seen text[]) returns table (n bigint, version text, job pgfan.jobs)
language plpgsql stable as $$
begin
    return query
        select u.n, v.version, row(j.*)::pgfan.jobs from unnest(ids, seen) with ordinality u (id, version, n)
        left join lateral (select * from pgfan.jobs where id = u.id limit 1) j on true,
        concat_ws(' ', j.status, j.attempts, extract(epoch from j.run_at), 'v') v (version)
        where v.version <> u.version;
end $$;

select pgfan._pin_plans(array[
    'pgfan._retire_jobs', 'pgfan._end_attempt', 'pgfan._hold_lease', 'pgfan._running_jobs', 'pgfan._unsettled',
    'pgfan._end_attempts', 'pgfan._promote', 'pgfan._advance', 'pgfan._claim', 'pgfan._next_due', 'pgfan._complete_job',
    'pgfan._reclaim', 'pgfan._prune_jobs', 'pgfan._unhandled_kinds', 'pgfan._refuse_change', 'pgfan._cancel_job',
    'pgfan._retry_job', 'pgfan._changed_jobs']::regproc[]);
