-- Background work. Each call does a bounded amount, is safe beside readers and
-- other hosts, and says whether there may be more.

-- Deletes streams that have expired, and those without an expiry of their own
-- that ended more than ended_for ago.
create function pgfan._expire(ended_for interval, max_streams integer, out names text[], out more boolean)
language plpgsql as $$
declare
    ids bigint[];
begin
    delete from pgfan.renewals where ctid = any (array(
        select ctid from pgfan.renewals where expires_at <= now() order by stream_id limit max_streams for update skip locked));
    with expired as (
        select id, name from pgfan.streams where expires_at <= now() and pgfan._unrenewed(id)
        order by expires_at limit max_streams for update skip locked
    ), ended as (
        select id, name from pgfan.streams where ended_at < now() - ended_for and expires_at is null
            and pgfan._awaits_jobs(end_jobs) is not true
        order by ended_at limit max_streams for update skip locked)
    select array_agg(id), array_agg(name), count(*) >= max_streams into ids, names, more
    from (select * from expired union all select * from ended) due;
    if ids is not null then
        perform pgfan._delete_streams(ids);
    end if;
end $$;

-- Removes about max_rows rows of deleted streams, and then the deleted streams
-- that were kept only for them.
create function pgfan._sweep_deleted(max_rows integer) returns boolean
language plpgsql set lock_timeout = '1s' as $$
declare
    deleted  record;
    ancestor bigint;
    removed  integer;
    more     boolean := false;
begin
    -- One at a time: two who removed a stream's last two forks would each see the other's.
    perform from pgfan.deleted_streams order by id limit 1;
    if not found or not pg_try_advisory_xact_lock('pgfan.deleted_streams'::regclass::integer, 0) then
        return false;
    end if;
    for deleted in select * from pgfan.deleted_streams order by id limit 200 loop
        more := true;
        delete from pgfan.runs where stream_id = deleted.id and first_seq = any (array(
            select first_seq from pgfan.runs where stream_id = deleted.id order by first_seq limit max_rows));
        get diagnostics removed = row_count;
        max_rows := max_rows - removed;
        delete from pgfan.producers where stream_id = deleted.id and id = any (array(
            select id from pgfan.producers where stream_id = deleted.id order by id limit max_rows));
        get diagnostics removed = row_count;
        max_rows := max_rows - removed;
        exit when max_rows = 0;

        delete from pgfan.deleted_streams where id = deleted.id;
        ancestor := coalesce((select id from pgfan.streams where id = deleted.id), deleted.forked_from);
        while ancestor is not null loop
            delete from pgfan.streams s where id = ancestor and status = 'deleted'
                and (select true from pgfan.streams f where f.forked_from = s.id limit 1) is null
            returning forked_from into ancestor;
        end loop;
    end loop;
    return more;
end $$;

-- Merges the runs of streams that ended at least settle ago. A merged run stops
-- growing at max_chunks or max_bytes, which bounds what reading from its middle costs.
create function pgfan._compact(settle interval, max_chunks integer, max_bytes integer, max_rows integer) returns boolean
language plpgsql as $$
declare
    s       record;
    through bigint;
    rows    integer;
begin
    while max_rows > 0 loop
        select id, greatest(compacted_seq, trimmed_seq) as done into s from pgfan.streams
        where ended_at <= now() - settle and compacted_seq is not null
        order by ended_at limit 1 for no key update skip locked;
        if not found then
            return false;
        end if;
        while s.done is not null and max_rows > 0 loop
            select max(last_seq), count(*) into through, rows from (
                select first_seq, first_seq + chunk_count - 1 as last_seq,
                       sum(length(chunks)) over (order by first_seq rows unbounded preceding) as bytes
                from pgfan.runs where stream_id = s.id and first_seq between s.done + 1 and s.done + max_chunks
            ) r where first_seq = s.done + 1 or bytes <= max_bytes and last_seq <= s.done + max_chunks;
            if rows > 1 then
                perform pgfan._merge_runs(s.id, s.done + 1, through);
            end if;
            s.done := through;
            max_rows := max_rows - greatest(rows, 50); -- a stream or a large run costs as much as many rows
        end loop;
        update pgfan.streams set compacted_seq = s.done where id = s.id;
    end loop;
    return true;
end $$;

-- Replaces the runs from one seq to another with one run. It starts as the first
-- of them does, and leaves the stream as the last does.
create function pgfan._merge_runs(locked_id bigint, from_seq bigint, through bigint) returns void language plpgsql as $$
begin
    update pgfan.runs merged
    set chunk_count = through - from_seq + 1,
        chunks = (select string_agg(chunks, '' order by first_seq) from pgfan.runs
                  where stream_id = locked_id and first_seq between from_seq and through),
        (partial, producer_id, producer_epoch, producer_seq, writer_seq) = (
            select partial, producer_id, producer_epoch, producer_seq, writer_seq from pgfan.runs
            where stream_id = locked_id and first_seq <= through order by first_seq desc limit 1)
    where stream_id = locked_id and first_seq = from_seq;
    delete from pgfan.runs where stream_id = locked_id and first_seq between from_seq + 1 and through;
end $$;

-- A page of the open streams that are old enough to be idle or trimmed, and
-- whether each one is due.
create function pgfan._aging_streams(idle_for interval, trim_after interval, after_created timestamptz, after_id bigint, max_streams integer)
returns table (id bigint, created_at timestamptz, due boolean) language plpgsql stable as $$
begin
    return query
        select h.id, h.created_at, coalesce(
            h.expires_at is null and h.written_at < now() - idle_for
            or (select r.created_at < now() - trim_after from pgfan.runs r
                where r.stream_id = h.id and r.first_seq = h.trimmed_seq + 1), false)
        from pgfan._stream_heads h
        where h.ended_at is null and (h.created_at, h.id) > (after_created, after_id)
          and h.created_at < now() - least(idle_for, trim_after)
        order by h.created_at, h.id limit max_streams;
end $$;

-- Deletes an open stream if it is idle, and otherwise trims its old runs. It waits
-- for the lock briefly, since a stream that is always written is never free.
create function pgfan._age_stream(aging_id bigint, idle_for interval, trim_after interval, max_rows integer,
                                  out deleted_name text, out more boolean)
language plpgsql set lock_timeout = '100ms' as $$
declare
    s   pgfan._stream_heads;
    old record;
begin
    more := false;
    perform from pgfan.streams where id = aging_id for no key update;
    select * into s from pgfan._stream_heads where id = aging_id and status = 'open';
    if s.expires_at is null and s.written_at < now() - idle_for then
        perform pgfan._delete_streams(array[s.id]);
        deleted_name := s.name;
        return;
    end if;

    select max(first_seq) as first_seq, max(first_seq + chunk_count - 1) as last_seq, count(*) as rows into old from (
        select first_seq, chunk_count, bool_and(created_at < now() - trim_after) over (order by first_seq rows unbounded preceding) as all_old
        from pgfan.runs where stream_id = s.id and first_seq > s.trimmed_seq order by first_seq limit max_rows
    ) r where all_old;
    if old.rows > 0 then
        delete from pgfan.runs where stream_id = s.id and first_seq < old.first_seq;
        update pgfan.runs set chunks = null where stream_id = s.id and first_seq = old.first_seq;
        update pgfan.streams set trimmed_seq = old.last_seq where id = s.id;
        more := old.rows = max_rows;
    end if;
exception when lock_not_available then
    return; -- the next pass tries again
end $$;

select pgfan._pin_plans(array[
    'pgfan._expire', 'pgfan._sweep_deleted', 'pgfan._compact', 'pgfan._merge_runs',
    'pgfan._aging_streams', 'pgfan._age_stream']::regproc[]);
