"""The Lua scripts of the Redis Streams log.

All take the same keys (the state hash, a group's members, then each partition's stream) and the
number of partitions as their first argument.

An entry's id is `OFFSET-BYTES`, where `BYTES` is the cumulative size of the partition's entries up
to and including it. `OFFSET-0` therefore sorts just before the entry, and the number of bytes that
a trim frees can be computed from one id.

A promoted replica may lack records that workers have already read or applied. If their offsets were
reused, the workers would skip the new records. After a promotion, each partition's next offset is
therefore derived from the clock, and exceeds every offset that the former primary assigned.
"""

_PRELUDE = """
local state, members = KEYS[1], KEYS[2]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local function get_stream_key(partition) return KEYS[3 + partition] end
local function get_counter(name, partition)
  return tonumber(redis.call('HGET', state, name .. ':' .. partition)) or 0
end
local replication_info
local function get_replication_id(name)
  replication_info = replication_info or redis.call('INFO', 'replication')
  return string.match(replication_info, name .. ':(%x+)') or ''
end
-- The replication id of the former primary, if this server's promotion is not recorded yet.
local function find_new_promotion()
  local id = get_replication_id('master_replid2')
  return string.find(id, '[^0]') and id ~= redis.call('HGET', state, 'promotion') and id
end
local function ensure_state()
  local promotion = find_new_promotion()
  if promotion then
    redis.call('HSET', state, 'promotion', promotion)
    -- A log that does not exist yet is indistinguishable from one that was never replicated.
    for partition = 0, (redis.call('HGET', state, 'partitions') or ARGV[1]) - 1 do
      redis.call('HSET', state, 'must_skip:' .. partition, 1)
    end
  end
  redis.call('HSETNX', state, 'partitions', ARGV[1])
  redis.call('HSETNX', state, 'created', clock[1] .. '.' .. clock[2])
end
-- The epoch changes whenever offsets may have been reused: after a restart, failover or flush.
local function get_epoch()
  local run_id = string.match(redis.call('INFO', 'server'), 'run_id:(%x+)')
  local created = redis.call('HGET', state, 'created') or ''
  return run_id .. get_replication_id('master_replid') .. created
end
"""


def _build_script(flags: str, body: str) -> str:
    # When out of memory, Redis rejects a script with this shebang before it starts, never midway.
    # The scripts that readers need have flags that exempt them, since only consuming frees memory.
    return f"#!lua flags={flags}{_PRELUDE}{body}"


# Returns the stored partition count.
CREATE = _build_script(
    "allow-oom",
    """
ensure_state()
return tonumber(redis.call('HGET', state, 'partitions'))
""",
)

# Takes the backlog limit in bytes, then pairs of partition and value. Returns the offset after each
# record, or nil if the log is full.
APPEND = _build_script(
    "",
    """
local overhead, added_bytes, offsets_per_millisecond = 32, 0, 10
for i = 4, #ARGV, 2 do added_bytes = added_bytes + #ARGV[i] + overhead end
local backlog_bytes = get_counter('bytes', 'all')
if backlog_bytes > 0 and backlog_bytes + added_bytes > tonumber(ARGV[2]) then return nil end
ensure_state()
local end_offsets = {}
for i = 3, #ARGV, 2 do
  local partition, value = ARGV[i], ARGV[i + 1]
  if redis.call('HDEL', state, 'must_skip:' .. partition) == 1 then
    local offset = math.max(now * offsets_per_millisecond, get_counter('end', partition))
    redis.call('HSET', state, 'end:' .. partition, offset, 'skipped_to:' .. partition, offset)
  end
  local end_offset = redis.call('HINCRBY', state, 'end:' .. partition, 1)
  local bytes = redis.call('HINCRBY', state, 'taken:' .. partition, #value + overhead)
  local entry_id = string.format('%d-%d', end_offset - 1, bytes)
  redis.call('XADD', get_stream_key(partition), entry_id, now, value)
  end_offsets[#end_offsets + 1] = end_offset
end
redis.call('HINCRBY', state, 'bytes:all', added_bytes)
return end_offsets
""",
)

# Takes a member id and its lease duration in milliseconds.
RENEW = _build_script(
    "allow-oom",
    """
ensure_state()
redis.call('ZREMRANGEBYSCORE', members, '-inf', now)
redis.call('ZADD', members, now + ARGV[3], ARGV[2])
""",
)

# Takes the byte and record limits per partition, then pairs of partition and offset. Returns the
# epoch, the live members, and for each pair its first offset, end offset and entries.
READ = _build_script(
    "no-writes",
    """
local replies = {}
for i = 4, #ARGV, 2 do
  local partition, offset = ARGV[i], tonumber(ARGV[i + 1])
  local first, end_offset = get_counter('first', partition), get_counter('end', partition)
  local entries, remaining_bytes = {}, tonumber(ARGV[2])
  if offset >= first then
    local position, skipped_to = offset, get_counter('skipped_to', partition)
    while position < end_offset and #entries < tonumber(ARGV[3]) do
      local last = math.max(position, skipped_to)
      local entry = redis.call('XRANGE', get_stream_key(partition), position, last, 'COUNT', 1)[1]
      if not entry then first = position + 1 break end
      position = string.match(entry[1], '^%d+') + 1
      remaining_bytes = remaining_bytes - #entry[2][2]
      if remaining_bytes < 0 and #entries > 0 then break end
      entries[#entries + 1] = entry
    end
  end
  if offset > end_offset and (get_counter('must_skip', partition) == 1 or find_new_promotion()) then
    end_offset = offset
  end
  replies[#replies + 1] = {first, end_offset, entries}
end
return {get_epoch(), redis.call('ZRANGEBYSCORE', members, now, '+inf'), replies}
""",
)

# Takes the reader's epoch, its group, the space-separated groups that must all commit a record
# before it is deleted, then pairs of partition and offset.
COMMIT = _build_script(
    "allow-oom",
    """
if get_epoch() ~= ARGV[2] then return end
for i = 5, #ARGV, 2 do
  local partition, offset = ARGV[i], tonumber(ARGV[i + 1])
  if offset > get_counter('committed:' .. ARGV[3], partition) then
    redis.call('HSET', state, 'committed:' .. ARGV[3] .. ':' .. partition, offset)
    local first = math.min(offset, get_counter('end', partition))
    for group in string.gmatch(ARGV[4], '%S+') do
      first = math.min(first, get_counter('committed:' .. group, partition))
    end
    local last = first > 0
      and redis.call('XREVRANGE', get_stream_key(partition), first - 1, '-', 'COUNT', 1)[1]
    if last then
      local freed = string.match(last[1], '%d+$')
      redis.call('XTRIM', get_stream_key(partition), 'MINID', first)
      redis.call('HINCRBY', state, 'bytes:all', get_counter('freed', partition) - freed)
      redis.call('HSET', state, 'first:' .. partition, first, 'freed:' .. partition, freed)
    end
  end
end
""",
)
