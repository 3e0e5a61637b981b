-- Reads a record, or writes it if it has not changed since it was read. The
-- indexes and the day's refund total change in the same step. Every check
-- comes before the record's first write, since an error would undo nothing.
local record, totals, follow_ups = KEYS[2], KEYS[3], KEYS[4]
local said_unknown, doubts = KEYS[11], KEYS[12]
local index = {
  claimed = KEYS[5], sent = KEYS[6], pending = KEYS[7],
  succeeded = KEYS[8], refused = KEYS[9], reversed = KEYS[10],
}

local function reply(verdict)
  local out = redis.call('HGETALL', record)
  table.insert(out, 1, #out == 0 and trust() or '')
  table.insert(out, 1, digits(now))
  table.insert(out, 1, verdict)
  return out
end

if not arg.version then
  -- Only a node that takes writes may say that there is no record: a demoted
  -- primary is behind. This changes nothing, and fails there.
  if redis.call('EXISTS', record) == 0 then
    redis.call('DEL', record)
    if arg.remember_unknown and trust() == 'complete' then redis.call('SET', said_unknown, digits(now), 'PX', arg.remember_unknown) end
  end
  return reply('ok')
end

local key, state, amount = arg.key, arg.state, arg.amount
local lease, retention, happened = tonumber(arg.lease), tonumber(arg.retention), tonumber(arg.happened)
local window, limit = tonumber(arg.window), tonumber(arg.limit) -- given only before a send
local paused = arg.paused == '1' or marked('paused')

local old = {}
local fields = redis.call('HGETALL', record)
for i = 1, #fields, 2 do old[fields[i]] = fields[i + 1] end

-- This is a fact about the API key, whatever has become of the record.
if arg.met_approval == '1' then redis.call('HSET', control, 'approval:' .. arg.api_key, '1') end

-- The client repeats a script whose reply was lost.
if old.version == arg.version then return reply('ok') end
if (old.version or '') ~= arg.expected_version or (arg.expected_version == '' and #fields > 0) then return reply('stale') end

local received = tonumber(old.received_at) or happened or now
local today = math.floor(now / 86400000)

-- A refund holds a share of its day's total from its send until it is known
-- not to have run. A share is "day:currency:amount".
local share = ''
local old_total, old_amount = string.match(old.share or '', '^(%d+:%u+):(%d+)$')
if amount ~= '0' and state ~= 'claimed' and state ~= 'refused' then
  local day = string.match(old_total or '', '^%d+') or digits(math.floor((happened or now) / 86400000))
  share = day .. ':' .. arg.currency .. ':' .. amount
end
local total = string.match(share, '^%d+:%u+')

if arg.unless_approvals == '1' and (marked('approval:' .. arg.api_key) or marked('approval:' .. (old.sent_with or ''))) then
  return reply('approvals')
end
if window and now >= received + window then return reply('late') end
if paused and arg.unless_paused == '1' then return reply('paused') end
if limit and total and not old_total then
  if tonumber(amount) > limit then return reply('limit') end
  if not total_known() then return reply('incomplete') end
  if tonumber(redis.call('HGET', totals, total) or 0) + tonumber(amount) > limit then return reply('limit') end
end

local updated = old.state == state and old.updated_at or digits(now)
local lease_until = lease > 0 and digits(now + lease) or lease < 0 and old.lease_until or '0'
redis.call('HSET', record, 'format', arg.format, 'version', arg.version, 'state', state, 'document', arg.document,
  'received_at', digits(received), 'updated_at', updated, 'lease_until', lease_until, 'share', share)
if arg.expected_version == '' and state == 'claimed' then
  if paused then redis.call('HSET', record, 'held', '1') end
  -- Chargeless may have decided a whole polling period ago on a key that was answered unknown.
  local period = tonumber(arg.polling_period)
  local resent = now - (tonumber(redis.call('GET', said_unknown)) or 0) <= period
  redis.call('HSET', record, 'look_back_from', digits(received - (resent and period or tonumber(arg.look_back))))
end
for i = 2, #ARGV, 2 do -- an optional field is given as "field.NAME", and is empty to remove it
  local name, value = string.match(ARGV[i], '^field%.(.+)'), ARGV[i + 1]
  if name and value ~= (old[name] or '') then
    if value == '' then redis.call('HDEL', record, name) else redis.call('HSET', record, name, value) end
  end
end

if share ~= (old.share or '') then
  if old_total and redis.call('HEXISTS', totals, old_total) == 1 then
    redis.call('HINCRBY', totals, old_total, '-' .. old_amount)
  end
  if total and redis.call('HINCRBY', totals, total, amount) == tonumber(amount) then
    -- A new total is the moment to drop those of past days.
    for _, name in ipairs(redis.call('HKEYS', totals)) do
      if tonumber(string.match(name, '^%d+')) < today then redis.call('HDEL', totals, name) end
    end
  end
end

if arg.follow_up_in ~= '' then
  redis.call('ZADD', follow_ups, digits(now + tonumber(arg.follow_up_in)), key)
elseif old.follow_ups then
  redis.call('ZREM', follow_ups, key)
end

if old.state ~= state then
  if old.state then redis.call('ZREM', index[old.state], key) end
  if old.state == 'sent' then redis.call('ZREM', doubts, arg.doubt_entry) end
  if state == 'sent' then redis.call('ZADD', doubts, 0, arg.doubt_entry) end
  if state == 'claimed' or state == 'sent' or state == 'pending' then
    redis.call('ZADD', index[state], digits(received), key)
  else
    redis.call('PEXPIRE', record, digits(retention))
    redis.call('ZADD', index[state], updated, key)
    redis.call('ZREMRANGEBYSCORE', index[state], '-inf', digits(now - retention))
  end
end
return reply('ok')
