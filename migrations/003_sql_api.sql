-- append, close and read, for callers in any language, in their own transaction.

-- Slots belong to the whole cluster, so the name has the database in it.
create function pgfan._slot_name() returns text language sql stable
return (select '@channel@_' || oid from pg_database where datname = current_database());

-- Sends a hint in the notifier's format: through the WAL while a host reads it,
-- and otherwise, if notify allows, by a NOTIFY, which takes PostgreSQL's commit lock.
create function pgfan._hint(topic text, seq bigint, changed boolean, notify boolean) returns void language plpgsql as $$
declare
    payload constant text := format('1 0 %s:%s%s',
        encode(substr(sha256(convert_to(topic, 'UTF8')), 1, 8), 'hex'), to_hex(seq), case when changed then '!' end);
begin
    if exists (select from pg_replication_slots where active and starts_with(slot_name, '@channel@') and database = current_database()) then
        perform pg_logical_emit_message(true, '@channel@', payload);
    elsif notify is not false then
        perform pg_notify('@channel@', payload);
    end if;
end $$;

-- Frees the names at once, except those of streams that have forks. The runs go
-- later, a bounded number at a time. The caller holds the streams' locks.
create function pgfan._delete_streams(locked_ids bigint[]) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    perform from pgfan.streams where id = any (locked_ids) for update; -- which waits for a fork that is committing
    insert into pgfan.deleted_streams
    select id, forked_from from pgfan.streams where id = any (locked_ids) and status <> 'deleted';
    delete from pgfan.streams s where id = any (locked_ids) and status <> 'deleted'
        and (select true from pgfan.streams f where f.forked_from = s.id limit 1) is null;
    -- What is left has forks. An end that never comes keeps it out of all upkeep.
    update pgfan.streams set status = 'deleted', reason = null, ended_at = 'infinity', ttl = null, expires_at = null, compacted_seq = null
    where id = any (locked_ids);
end $$;

-- When a stream that is used now expires. The margin means that only some uses
-- have to update its row, and that it expires late but never early.
create function pgfan._deadline(ttl interval) returns timestamptz language sql
return clock_timestamp() + ttl + least(greatest(ttl / 10, '100 ms'), '1 min');

-- Counts streams as used from now until ahead has passed.
create function pgfan._renew(ids bigint[], ahead interval default '0') returns void
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    with due as (
        select id, ttl from pgfan.streams
        where id = any (ids) and expires_at - ttl < clock_timestamp() + ahead and not pgfan._expired(id, expires_at)
    ), renewed as (
        update pgfan.streams set expires_at = greatest(expires_at, pgfan._deadline(ttl) + ahead) where id = any (array(
            select id from pgfan.streams where id = any (array(select id from due)) and ttl is not null for no key update skip locked))
        returning id)
    insert into pgfan.renewals
    select id, pgfan._deadline(ttl) + ahead from due
    where id not in (select id from renewed)
      and not exists (select from pgfan.renewals where stream_id = due.id and expires_at >= clock_timestamp() + ttl + ahead);
end $$;

-- Locks a stream, waiting if need be. A missing one is created as create_as,
-- unless that is null: then stream_id is null.
create function pgfan._lock_stream(stream text, create_as text, out stream_id bigint, out created boolean)
language plpgsql set enable_seqscan = off as $$
declare
    expired boolean;
begin
    created := false;
    loop
        select id, pgfan._expired(id, expires_at) into stream_id, expired from pgfan.streams where name = stream for no key update;
        if expired then
            perform pgfan._delete_streams(array[stream_id]);
            continue;
        end if;
        exit when found or create_as is null;
        insert into pgfan.streams (name, content_type) values (stream, create_as)
        on conflict (name) do nothing returning id into stream_id;
        created := found;
        exit when created;
    end loop;
end $$;

-- Above READ COMMITTED a snapshot can miss the newest runs, and taking the
-- stream's lock doesn't notice. Inserting after the head does: it raises 40001.
create function pgfan._require_fresh_snapshot(locked_id bigint) returns void
language plpgsql set enable_seqscan = off as $$
declare
    probe bigint;
begin
    if current_setting('transaction_isolation') in ('repeatable read', 'serializable') then
        insert into pgfan.runs (stream_id, first_seq, chunk_count, chunks)
        select id, head + 1, 0, '' from pgfan._stream_heads where id = locked_id
        on conflict do nothing returning first_seq into probe;
        delete from pgfan.runs where stream_id = locked_id and first_seq = probe;
    end if;
end $$;

-- Every ending goes through here. The caller holds the stream's lock, and announces
-- the kinds of job that this returns.
create function pgfan._end_stream(locked_id bigint, final_status text, final_reason text) returns text[]
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    jobs record;
begin
    select made.* into jobs from pgfan.streams s, pgfan._enqueue_end_jobs(s.id, s.name, final_status, nullif(final_reason, '')) made
    where s.id = locked_id and s.status = 'open';
    update pgfan.streams set status = final_status, reason = nullif(final_reason, ''), ended_at = now(),
        expires_at = greatest(expires_at, pgfan._deadline(ttl)), end_jobs = jobs.ids
    where id = locked_id and status = 'open';
    return jobs.kinds;
end $$;

create function pgfan._require_open(s pgfan._stream_heads) returns void language plpgsql as $$
begin
    if s.status = 'deleted' then
        perform pgfan._fail('gone', format('stream %s was deleted, and its forks keep its name taken', to_json(s.name)));
    elsif s.status <> 'open' then
        perform pgfan._fail('closed', format('stream %s has ended as %s', to_json(s.name), s.status));
    end if;
end $$;

create function pgfan._require_type(s pgfan._stream_heads, wanted text) returns void language plpgsql as $$
begin
    if pgfan._media_type(wanted) <> pgfan._media_type(s.content_type) then
        perform pgfan._fail('conflict', format('stream %s is %s, not %s', to_json(s.name), s.content_type, wanted));
    end if;
end $$;

create function pgfan._lock_existing(stream text) returns bigint language plpgsql as $$
declare
    locked_id bigint;
begin
    perform pgfan._check_name(stream);
    locked_id := (pgfan._lock_stream(stream, null)).stream_id;
    if locked_id is null then
        perform pgfan._fail('not_found', format('stream %s does not exist', to_json(stream)));
    end if;
    return locked_id;
end $$;

create function pgfan._append(stream text, chunk bytea, wanted_type text, default_type text, notify boolean)
returns bigint language plpgsql set enable_seqscan = off set enable_sort = off set jit = off as $$
declare
    locked record;
    s      pgfan._stream_heads;
    media  text;
begin
    perform pgfan._check_name(stream), pgfan._check_content_type(wanted_type);
    if chunk is null then
        perform pgfan._fail('invalid', 'the chunk is null');
    elsif length(chunk) > 1048576 then
        perform pgfan._fail('too_large', format('the chunk has %s bytes, and the limit is 1048576', length(chunk)));
    end if;

    locked := pgfan._lock_stream(stream, coalesce(btrim(wanted_type), default_type));
    select * into s from pgfan._stream_heads where id = locked.stream_id;
    media := pgfan._media_type(s.content_type);
    if s.status <> 'open' then
        perform pgfan._require_open(s);
    elsif pgfan._media_type(wanted_type) <> media then
        perform pgfan._require_type(s, wanted_type);
    elsif media = 'application/json' then
        perform pgfan._check_json('the chunk', chunk);
    end if;

    insert into pgfan.runs (stream_id, first_seq, chunk_count, chunks, lead, partial,
                            producer_id, producer_epoch, producer_seq, writer_seq)
    values (s.id, s.head + 1, 1, pgfan._pack(chunk), s.partial,
            case when media like 'text/%' then pgfan._partial(coalesce(s.partial, '') || chunk) end,
            s.producer_id, s.producer_epoch, s.producer_seq, s.writer_seq)
    on conflict do nothing;
    if not found then
        raise serialization_failure using message = format(
            'stream %s was appended to concurrently; it is safe to retry the transaction', to_json(stream));
    end if;

    if s.ttl is not null then
        perform pgfan._renew(array[s.id]);
    end if;
    perform pgfan._hint('stream ' || stream, s.head + 1, locked.created, notify);
    return s.head + 1;
end $$;

create function pgfan.append(stream text, chunk text, content_type text default null, notify boolean default true)
returns bigint language sql
return pgfan._append(stream, convert_to(chunk, 'UTF8'), content_type, 'text/plain', notify);

create function pgfan.append(stream text, chunk bytea, content_type text default null, notify boolean default true)
returns bigint language sql
return pgfan._append(stream, chunk, content_type, 'text/plain', notify);

create function pgfan.append(stream text, chunk json, content_type text default null, notify boolean default true)
returns bigint language sql
return pgfan._append(stream, convert_to(chunk::text, 'UTF8'), content_type, 'application/json', notify);

create function pgfan.append(stream text, chunk jsonb, content_type text default null, notify boolean default true)
returns bigint language sql
return pgfan._append(stream, convert_to(chunk::text, 'UTF8'), content_type, 'application/json', notify);

-- Ends a stream and returns its last seq. Repeating it with the same status does nothing.
create function pgfan.close(stream text, status text default 'completed', reason text default null, notify boolean default true)
returns bigint language plpgsql set enable_seqscan = off set enable_sort = off set jit = off as $$
declare
    locked_id bigint;
    s         pgfan._stream_heads;
begin
    status := coalesce(status, 'completed');
    if status not in ('completed', 'failed', 'cancelled', 'abandoned') then
        perform pgfan._fail('invalid', format(
            'status %s is not completed, failed, cancelled or abandoned', to_json(left(status, 64))));
    elsif octet_length(reason) > 4096 then
        perform pgfan._fail('too_large', format('the reason has %s bytes, and the limit is 4096', octet_length(reason)));
    end if;

    locked_id := pgfan._lock_existing(stream);
    perform pgfan._require_fresh_snapshot(locked_id);
    select * into s from pgfan._stream_heads h where h.id = locked_id;
    if s.status = 'open' then
        perform pgfan._hint('jobs ' || kind, 0, false, notify) from unnest(pgfan._end_stream(locked_id, status, reason)) kind;
        perform pgfan._hint('stream ' || stream, s.head, true, notify);
    elsif s.status <> status then
        perform pgfan._require_open(s);
    end if;
    return s.head;
end $$;

-- One row a chunk. Being stable, it sees the whole stream in one snapshot.
create function pgfan.read(stream text, after bigint default 0, max_chunks bigint default null)
returns table (seq bigint, data bytea, text text, created_at timestamptz)
language plpgsql stable set enable_seqscan = off set enable_sort = off set jit = off as $$
declare
    s       pgfan._stream_heads;
    run     pgfan.runs;
    media   text;
    last    bigint;
    pending bytea;
    whole   bytea;
begin
    perform pgfan._check_name(stream);
    after := coalesce(after, 0);
    select * into s from pgfan._stream_heads where name = stream;
    if after < 0 or max_chunks < 0 then
        perform pgfan._fail('invalid', 'after and max_chunks must not be negative');
    elsif s.id is null and after > 0 or s.status = 'deleted' then
        perform pgfan._fail('gone', format('stream %s no longer exists', to_json(stream)));
    elsif after > s.head then
        perform pgfan._fail('invalid', format('after %s is past the end of stream %s, at %s', after, to_json(stream), s.head));
    elsif after < s.trimmed_seq then
        perform pgfan._fail('gone', format('stream %s was trimmed up to seq %s', to_json(stream), s.trimmed_seq));
    end if;
    media := pgfan._media_type(s.content_type);
    last := after + least(max_chunks, s.head - after);

    for run in
        select * from pgfan.runs r
        where r.stream_id = s.id and r.first_seq <= last and r.first_seq >= (
            select max(first_seq) from pgfan.runs where stream_id = s.id and first_seq <= after + 1)
        order by r.first_seq
    loop
        seq := run.first_seq - 1;
        created_at := run.created_at;
        pending := run.lead;
        for data in select pgfan._unpack(run.chunks) loop
            seq := seq + 1;
            exit when seq > last;
            whole := coalesce(pending, '') || data;
            -- What an ended stream leaves unfinished is invalid, and shows as such.
            pending := case when media like 'text/%' and (seq < s.head or s.status = 'open') then pgfan._partial(whole) end;
            continue when seq <= after;
            text := case when media like 'text/%' or media = 'application/json'
                then pgfan._text(substr(whole, 1, length(whole) - coalesce(length(pending), 0))) end;
            return next;
        end loop;
    end loop;
end $$;
