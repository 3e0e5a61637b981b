-- Starts each of the ledger's scripts. KEYS[1] is the control hash. ARGV[1] is
-- empty, or a time in milliseconds that stands in for Redis's clock. The other
-- arguments are pairs of a name and a value. A reply starts with its verdict.
local control = KEYS[1]
local arg = {}
for i = 2, #ARGV, 2 do arg[ARGV[i]] = ARGV[i + 1] end

local now = tonumber(ARGV[1])
if not now then
  local time = redis.call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Lua's own conversion writes a large number with an exponent.
local function digits(n) return string.format('%.0f', n) end

local function marked(name) return redis.call('HEXISTS', control, name) == 1 end

-- info is empty on a Redis that does not allow INFO.
local function info(section, name)
  local ok, text = pcall(redis.call, 'INFO', section)
  return ok and type(text) == 'string' and string.match(text, '\n' .. name .. ':(%x+)') or ''
end

-- redis_id changes when Redis restarts or fails over, after which it may lack
-- its last writes.
local known_id
local function redis_id()
  known_id = known_id or info('server', 'run_id') .. '/' .. info('replication', 'master_replid')
  return known_id
end

-- evictions changes whenever Redis evicts a key. It is empty if Redis has evicted none.
local function evictions()
  local count = info('stats', 'evicted_keys')
  return (count == '' or count == '0') and '' or info('server', 'run_id') .. ':' .. count
end

local function caught_up()
  return marked('complete') and redis.call('HGET', control, 'complete_on') == redis_id()
end

-- trust is 'complete' if a key with no record never executed. It is 'catching_up'
-- while that is being checked again, 'evicted' if Redis has evicted keys since the
-- last rebuild began, and empty until a rebuild has ended.
local function trust()
  if not marked('complete') then return '' end
  if not caught_up() then return 'catching_up' end
  local evicted = evictions()
  return (evicted == '' or evicted == redis.call('HGET', control, 'evictions')) and 'complete' or 'evicted'
end

local function total_known()
  return redis.call('HGET', control, 'total_on') == redis_id() or caught_up()
end

-- A resume leaves pause_seen behind, and a loss of data takes it with the pause. So
-- a replica that last saw a pause can tell the two apart, and puts a lost one back.
local pause_seen = tonumber(redis.call('HGET', control, 'pause_seen')) or 0
if (tonumber(arg.saw_pause) or 0) > pause_seen then redis.call('HSETNX', control, 'paused', arg.saw_pause) end
local paused_at = redis.call('HGET', control, 'paused')
if (tonumber(paused_at) or 0) > pause_seen then redis.call('HSET', control, 'pause_seen', paused_at) end

-- run runs a script's own part, and ends its reply with the time of any pause.
local function run(script)
  local verified = arg.api_key == '' or marked('api_key:' .. arg.api_key)
  local out = verified and script() or {'unverified'}
  table.insert(out, paused_at or '')
  return out
end
