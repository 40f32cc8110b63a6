-- For wrk: keep to the requests a second given as the argument, and print ACK for each success.
local ffi = require("ffi")
ffi.cdef([[
typedef struct { long seconds, nanoseconds; } moment;
int clock_gettime(int clock, moment *now);
]])
local MONOTONIC, CATCH_UP_MS = 1, 50
local moment, spacing, due = ffi.new("moment"), 0, 0

function init(arguments)
    local rate = tonumber(arguments[1])
    spacing = rate > 0 and 1000 / rate or 0
    io.stdout:setvbuf("no")
end

function delay()
    ffi.C.clock_gettime(MONOTONIC, moment)
    local now = tonumber(moment.seconds) * 1e3 + tonumber(moment.nanoseconds) / 1e6
    due = math.max(due + spacing, now - CATCH_UP_MS)
    return math.max(due - now, 0)
end

function response(status)
    if status == 200 then io.write("\6") end
end
