-- How streams end when their writer doesn't end them, and what follows an end.

-- Leases are apart from streams, so that the sweeper can move one while its stream
-- is locked. An append doesn't touch it: the sweeper looks at the newest run.
create table pgfan.leases (
    stream_id  bigint primary key,
    term       interval not null,
    expires_at timestamptz not null
);
create index leases_expiring on pgfan.leases (expires_at);

-- Hosts store these at start, so that they hold for SQL callers too.
create table pgfan.end_rules (
    glob    text not null,
    pattern text not null,
    kind    text not null,
    primary key (glob, kind)
);

-- Enqueues one job of each kind that has a rule for a stream which has just ended.
create function pgfan._enqueue_end_jobs(locked_id bigint, stream text, final_status text, final_reason text,
                                        out kinds text[], out ids bigint[])
language plpgsql set jit = off as $$
begin
    select array_agg(distinct kind) into kinds from pgfan.end_rules where stream ~ pattern;
    if kinds is not null then
        ids := pgfan._enqueue(kinds, array_fill(json_build_object(
            'stream', stream, 'streamId', locked_id,
            'seq', coalesce((select first_seq + chunk_count - 1 from pgfan.runs where stream_id = locked_id order by first_seq desc limit 1), 0),
            'status', final_status, 'reason', final_reason)::text, array[cardinality(kinds)]), null, null, null, null, null);
    end if;
end $$;

-- Whether an ended stream's jobs may still want to read it.
create function pgfan._awaits_jobs(end_jobs bigint[]) returns boolean
language plpgsql stable strict set enable_seqscan = off set jit = off as $$
begin
    return exists (select from pgfan.job_queue where id = any (end_jobs));
end $$;

-- Starts each lease's term again. A null term keeps the one that it has, if any.
create function pgfan._renew_leases(locked_ids bigint[], terms interval[]) returns void language plpgsql as $$
begin
    insert into pgfan.leases
    select id, term, clock_timestamp() + term from (
        select id, coalesce(term, (select term from pgfan.leases where stream_id = id)) from unnest(locked_ids, terms) u (id, term)
    ) renewed (id, term) where term is not null
    on conflict (stream_id) do update set term = excluded.term, expires_at = excluded.expires_at;
    perform pgfan._renew(locked_ids);
end $$;

-- Ends the streams whose producers have been silent for a whole term. The caller
-- has had the database for healthy_for: before that, nobody may have been able to renew.
create function pgfan._abandon(healthy_for interval, max_streams integer, out names text[], out kinds text[], out more boolean)
language plpgsql as $$
declare
    lease pgfan.leases;
    s     pgfan._stream_heads;
    free  boolean;
begin
    for lease in
        select * from pgfan.leases where expires_at <= now() and term <= least(healthy_for, now() - pg_postmaster_start_time())
        order by expires_at limit max_streams for update skip locked
    loop
        max_streams := max_streams - 1;
        perform from pgfan.streams where id = lease.stream_id for no key update skip locked;
        free := found;
        select * into s from pgfan._stream_heads where id = lease.stream_id;
        if s.status = 'open' and (not free or s.written_at + lease.term > now()) then
            -- A renewal may be waiting for whoever has the lock.
            update pgfan.leases set expires_at = greatest(s.written_at + term, case when not free then now() + least(term, '2 s') end)
            where stream_id = s.id;
            continue;
        elsif s.status = 'open' then
            names := names || s.name;
            kinds := kinds || pgfan._end_stream(s.id, 'abandoned',
                format('its producer neither appended nor renewed for %s s', trim_scale(extract(epoch from lease.term))));
        end if;
        delete from pgfan.leases where stream_id = lease.stream_id;
    end loop;
    more := max_streams = 0;
end $$;

select pgfan._pin_plans(array['pgfan._renew_leases', 'pgfan._abandon']::regproc[]);

-- Makes sure that an open stream exists, and returns its id.
create function pgfan.create(stream text, content_type text default null, lease interval default null, notify boolean default true)
returns bigint language plpgsql set enable_seqscan = off set jit = off as $$
declare
    locked record;
    s      pgfan._stream_heads;
begin
    perform pgfan._check_name(stream), pgfan._check_content_type(content_type);
    if lease not between '1 s' and '24 h' then
        perform pgfan._fail('invalid', 'a lease must be from 1 s to 24 h');
    end if;
    locked := pgfan._lock_stream(stream, coalesce(btrim(content_type), 'text/plain'));
    select * into s from pgfan._stream_heads where id = locked.stream_id;
    perform pgfan._require_open(s), pgfan._require_type(s, content_type), pgfan._renew_leases(array[s.id], array[lease]);
    if locked.created then
        perform pgfan._hint('stream ' || stream, 0, true, notify);
    end if;
    return s.id;
end $$;

-- Starts a stream's lease again, and returns its last seq.
create function pgfan.renew(stream text) returns bigint language plpgsql set enable_seqscan = off set jit = off as $$
declare
    locked_id constant bigint := pgfan._lock_existing(stream);
    s         pgfan._stream_heads;
begin
    select * into s from pgfan._stream_heads where id = locked_id;
    perform pgfan._require_open(s), pgfan._renew_leases(array[s.id], '{null}');
    return s.head;
end $$;

-- close, except that it creates a missing stream, so that a Stop before the first token holds.
create function pgfan.cancel(stream text, reason text default null, notify boolean default true) returns bigint language plpgsql as $$
begin
    perform pgfan._check_name(stream);
    perform pgfan._lock_stream(stream, 'text/plain');
    return pgfan.close(stream, 'cancelled', reason, notify);
end $$;

-- All of a stream's text, or null if it is missing.
create function pgfan.text(stream text) returns text language sql stable
return (select (select coalesce(string_agg(r.text, '' order by r.seq), '') from pgfan.read(stream) r)
        from pgfan._stream_heads where name = stream);
