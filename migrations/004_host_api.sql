-- What hosts call. Each function handles a whole batch of streams.

-- Creates the streams that nobody else is creating, and returns their ids. An
-- insert can't skip an uncommitted twin, so it gives up and tries each half,
-- until the deadline.
create function pgfan._create_streams(names text[], content_types text[], deadline timestamptz) returns bigint[]
language plpgsql set lock_timeout = '1ms' as $$
declare
    ids  bigint[];
    half constant integer := cardinality(names) / 2;
begin
    if clock_timestamp() > deadline then
        return null;
    end if;
    with created as (
        insert into pgfan.streams (name, content_type) select * from unnest(names, content_types)
        on conflict (name) do nothing returning id)
    select array_agg(id) into ids from created;
    return ids;
exception when lock_not_available then
    if half = 0 then
        return null;
    end if;
    return pgfan._create_streams(names[:half], content_types[:half], deadline)
        || pgfan._create_streams(names[half + 1:], content_types[half + 1:], deadline);
end $$;

-- Locks streams and then reads their state, in a later statement so that it
-- includes the last holder's work. A missing stream is created as its
-- create_as, unless that is null. Without wait, a held stream comes back with
-- locked = false. A stream that is missing, or that another transaction is
-- creating, has no row. Those that are retried are created apart from the others.
create function pgfan._lock_streams(names text[], create_as text[], retried boolean[], wait boolean)
returns table (n bigint, locked boolean, created boolean, server_start timestamptz, stream pgfan._stream_heads)
language plpgsql as $$
declare
    ids     bigint[];
    new_ids bigint[];
    expired bigint[];
    missing record;
begin
    if wait then
        select array_agg(l.stream_id), array_agg(l.stream_id) filter (where l.created) into ids, new_ids
        from unnest(names, create_as) u (name, content_type), pgfan._lock_stream(u.name, u.content_type) l;
        perform pgfan._require_fresh_snapshot(id) from unnest(ids) id;
    else
        select array_agg(s.id), array_agg(s.id) filter (where pgfan._expired(s.id, s.expires_at)) into ids, expired
        from unnest(names) u (name),
            lateral (select id, expires_at from pgfan.streams where name = u.name for no key update skip locked) s;
        if expired is not null then
            perform pgfan._delete_streams(expired);
        end if;
        if expired is not null or coalesce(cardinality(ids), 0) < cardinality(names) then
            for missing in
                select array_agg(u.name) as names, array_agg(u.content_type) as content_types
                from unnest(names, create_as, retried) u (name, content_type, again)
                where u.content_type is not null and (select id from pgfan.streams where name = u.name) is null
                group by u.again
            loop
                new_ids := new_ids || pgfan._create_streams(missing.names, missing.content_types, clock_timestamp() + '10 ms');
            end loop;
            ids := ids || new_ids;
        end if;
    end if;
    return query
        select u.n, coalesce(h.id in (select unnest(ids)), false), coalesce(h.id in (select unnest(new_ids)), false),
               pg_postmaster_start_time(), h
        from unnest(names) with ordinality u (name, n) join pgfan._stream_heads h on h.name = u.name;
end $$;

create function pgfan._load_producers(names text[], producer_ids text[])
returns table (n bigint, epoch bigint, seq bigint) language plpgsql stable as $$
begin
    return query
        select u.n, p.epoch, p.seq from unnest(names, producer_ids) with ordinality u (name, id, n),
        lateral (select * from pgfan.producers where id = u.id
                 and stream_id = (select s.id from pgfan.streams s where s.name = u.name) limit 1) p;
end $$;

create function pgfan._save_producers(stream_ids bigint[], producer_ids text[], epochs bigint[], seqs bigint[])
returns void language plpgsql as $$
begin
    insert into pgfan.producers (stream_id, id, epoch, seq)
    select * from unnest(stream_ids, producer_ids, epochs, seqs)
    on conflict (stream_id, id) do update set epoch = excluded.epoch, seq = excluded.seq;
end $$;

-- Adds one run to each stream that is open, free and still at the head that the
-- caller saw, and returns the ids of the others. A head is only trusted on the
-- server it was read from: after a failover it could be ahead and leave a gap.
--
-- ON CONFLICT adds half to the cost, so without expect_collisions a plain insert
-- is tried first.
create function pgfan._insert_runs(
    expect_collisions boolean, server_starts timestamptz[],
    stream_ids bigint[], first_seqs bigint[], chunk_counts integer[], packed bytea[],
    leads bytea[], partials bytea[], producer_ids text[], producer_epochs bigint[], producer_seqs bigint[], writer_seqs bytea[])
returns bigint[] language plpgsql as $$
declare
    accepted bigint[];
    aging    bigint[];
begin
    if pg_postmaster_start_time() <> any (server_starts) then
        raise serialization_failure using message = 'the server has restarted since these heads were read';
    end if;
    select array_agg(id), array_agg(id) filter (where ttl is not null and expires_at < clock_timestamp() + ttl) into accepted, aging from (
        select id, ttl, expires_at from pgfan.streams
        where id = any (stream_ids) and status = 'open' and not pgfan._expired(id, expires_at)
            and (trimmed_seq = 0 or trimmed_seq < first_seqs[array_position(stream_ids, id)])
        for no key update skip locked) locked;
    if aging is not null then
        perform pgfan._renew(aging);
    end if;

    if cardinality(accepted) = cardinality(stream_ids) and not expect_collisions then
        begin
            insert into pgfan.runs (stream_id, first_seq, chunk_count, chunks, lead, partial,
                                    producer_id, producer_epoch, producer_seq, writer_seq)
            select unnest(stream_ids), unnest(first_seqs), unnest(chunk_counts), unnest(packed),
                   unnest(leads), unnest(partials), unnest(producer_ids), unnest(producer_epochs), unnest(producer_seqs),
                   unnest(writer_seqs);
            return '{}';
        exception when unique_violation then
            null;
        end;
    end if;

    with inserted as (
        insert into pgfan.runs (stream_id, first_seq, chunk_count, chunks, lead, partial,
                                producer_id, producer_epoch, producer_seq, writer_seq)
        select * from unnest(stream_ids, first_seqs, chunk_counts, packed,
                             leads, partials, producer_ids, producer_epochs, producer_seqs, writer_seqs) r (id)
        where coalesce(r.id in (select unnest(accepted)), false) -- a hashed lookup, whatever joins are allowed
        on conflict do nothing returning stream_id)
    select array_agg(stream_id) into accepted from inserted;
    return array(select unnest(stream_ids) except select unnest(accepted));
end $$;

create function pgfan._set_expiry(locked_id bigint, new_ttl interval, new_expires_at timestamptz) returns void
language plpgsql as $$
begin
    update pgfan.streams set ttl = new_ttl, expires_at = coalesce(pgfan._deadline(new_ttl), new_expires_at) where id = locked_id;
end $$;

-- Creates a stream with a copy of another's chunks up to a seq, and returns its
-- id, or null if the name is taken. One snapshot sees the source whole.
create function pgfan._fork(stream text, content_type text, source_id bigint, through bigint, origin jsonb) returns bigint
language plpgsql as $$
declare
    target constant record := pgfan._lock_stream(stream, content_type);
begin
    if not target.created then
        return null;
    end if;
    with source as (
        select id, trimmed_seq, pgfan._media_type(s.content_type) like 'text/%' as is_text from pgfan.streams s
        where id = source_id and status <> 'deleted' and trimmed_seq <= through
    ), copied as (
        insert into pgfan.runs (stream_id, first_seq, created_at, chunk_count, lead, partial, chunks)
        select target.stream_id, r.first_seq, r.created_at, least(r.chunk_count, through - r.first_seq + 1), r.lead,
               case when cut.chunks is null then r.partial when source.is_text then pgfan._partial(coalesce(r.lead, '') || cut.bytes) end,
               coalesce(cut.chunks, r.chunks)
        from source, pgfan.runs r, lateral (
            select string_agg(pgfan._pack(chunk), '' order by n) as chunks, string_agg(chunk, '' order by n) as bytes
            from pgfan._unpack(r.chunks) with ordinality c (chunk, n)
            where r.first_seq + r.chunk_count - 1 > through and r.first_seq + n - 1 <= through) cut
        where r.stream_id = source.id and r.first_seq <= through)
    update pgfan.streams set forked_from = source_id, fork = origin, trimmed_seq = source.trimmed_seq
    from source where streams.id = target.stream_id;
    if found then
        -- Appends don't mind this lock. A deletion waits for it, and so sees the fork.
        perform from pgfan.streams where id = source_id and status <> 'deleted' for key share;
    end if;
    if not found then
        perform pgfan._fail('gone', 'the source was deleted or trimmed while it was being forked');
    end if;
    return target.stream_id;
end $$;

create function pgfan._inspect(names text[]) returns table (n bigint, stream pgfan._stream_heads)
language plpgsql stable as $$
begin
    return query select u.n, h
        from unnest(names) with ordinality u (name, n) join pgfan._stream_heads h on h.name = u.name;
end $$;

create function pgfan._list(prefix text, after text, patterns text[], max_streams integer) returns setof pgfan._stream_heads
language plpgsql stable as $$
begin
    return query select * from pgfan._stream_heads h
        where h.status <> 'deleted' and h.name >= prefix and h.name > after and h.name <= prefix || repeat(chr(1114111), 64)
          and (h.name ~ all (patterns)) is not false
        order by h.name limit max_streams;
end $$;

-- The stream that was created last, of those with a name or under it that match any of the patterns.
create function pgfan._newest(stem text, patterns text[]) returns setof pgfan._stream_heads
language plpgsql stable as $$
begin
    return query select * from pgfan._stream_heads where id = (
        select max(id + 0) from pgfan.streams
        where name >= stem and name < stem || '0' and (name = stem or starts_with(name, stem || '/'))
          and status <> 'deleted' and not pgfan._expired(id, expires_at) and (name ~ any (patterns)) is not false);
end $$;

-- A stream's state and, in the same snapshot, its chunks from the run that
-- holds after + 1, merged into one run. The limits never cut a run.
create function pgfan._read_page(stream_name text, after bigint, max_chunks integer, max_bytes integer)
returns table (stream pgfan._stream_heads, first_seq bigint, lead bytea, chunks bytea) language plpgsql stable as $$
begin
    select * into stream from pgfan._stream_heads h where h.name = stream_name;
    if not found then
        return;
    end if;
    if after < stream.head then
        select r.first_seq, r.lead into first_seq, lead from pgfan.runs r
        where r.stream_id = stream.id and r.first_seq <= after + 1 order by r.first_seq desc limit 1;
        select string_agg(page.chunks, '' order by page.first_seq) into chunks from (
            select r.first_seq, r.chunks, sum(length(r.chunks)) over (order by r.first_seq rows unbounded preceding) as bytes
            from pgfan.runs r
            where r.stream_id = stream.id and r.first_seq between _read_page.first_seq and after + max_chunks
        ) page where page.bytes - length(page.chunks) < max_bytes;
    end if;
    return next;
end $$;

-- The runs that follow each head. A large run comes without its chunks if it is
-- over max_run_bytes, or once the result is over max_bytes.
create function pgfan._tails(stream_ids bigint[], heads bigint[], max_runs integer, max_run_bytes integer, max_bytes integer)
returns table (n bigint, first_seq bigint, chunk_count integer, lead bytea, chunks bytea) language plpgsql stable as $$
begin
    return query
        select u.n, r.first_seq, r.chunk_count, r.lead, case
            when length(r.chunks) <= 256 or length(r.chunks) <= max_run_bytes
                and sum(least(length(r.chunks), max_run_bytes)) over (rows unbounded preceding) <= max_bytes
            then r.chunks end
        from unnest(stream_ids, heads) with ordinality u (id, head, n), lateral (
            select r.first_seq, r.chunk_count, r.lead, r.chunks from pgfan.runs r
            where r.stream_id = u.id and r.first_seq > u.head order by r.first_seq limit max_runs) r;
end $$;

-- These tables grow faster than their statistics, and a plan made while they
-- were empty would scan them. This pins each function's lookups to their indexes.
create function pgfan._pin_plans(functions regproc[]) returns void language plpgsql as $$
declare
    pinned regprocedure;
begin
    foreach pinned in array functions loop
        execute format('alter function %s set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off '
            'set enable_mergejoin = off set enable_memoize = off set enable_material = off set jit = off '
            'set plan_cache_mode = force_generic_plan', pinned);
    end loop;
end $$;

select pgfan._pin_plans(array[
    'pgfan._lock_streams', 'pgfan._load_producers', 'pgfan._insert_runs', 'pgfan._set_expiry', 'pgfan._fork',
    'pgfan._inspect', 'pgfan._list', 'pgfan._newest', 'pgfan._read_page', 'pgfan._tails']::regproc[]);
