-- Shared by the ledger's scripts. KEYS[1] is the control hash. ARGV[1] is empty,
-- or a time in milliseconds that stands in for Redis's clock.
local control = KEYS[1]

local now = tonumber(ARGV[1])
if not now then
  local time = redis.call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Lua's own conversion writes a large number with an exponent.
local function digits(n) return string.format('%.0f', n) end

local function marked(name) return redis.call('HEXISTS', control, name) == 1 end

