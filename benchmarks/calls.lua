-- Arguments: a file of tokens, the body, and a text that a right answer holds.
-- Run with one thread: `done` reads that thread's counters.
local requests, expected, thread = {}
sent, pool, wrong, first_wrong = 0, 0, 0, ""

function setup(only_thread)
  thread = only_thread
end

function init(args)
  expected = args[3]
  for token in io.lines(args[1]) do
    wrk.headers["Authorization"] = "Bearer " .. token
    pool = pool + 1
    requests[pool] = wrk.format("POST", nil, nil, args[2])
  end
end

function request()
  sent = sent + 1
  return requests[(sent - 1) % pool + 1]
end

function response(status, headers, body)
  local right = status == 200
    and body:find('"structuredContent"', 1, true)
    and body:find(expected, 1, true)
    and not body:find('"isError":%s*true')
  if not right then
    wrong = wrong + 1
    if wrong == 1 then first_wrong = status .. " " .. body:sub(1, 500) end
  end
end

function done(summary, latency)
  local errors = summary.errors
  io.stderr:write(thread:get("first_wrong"))
  print(string.format(
    '{"sent":%d,"answers":%d,"wrong":%d,"failed":%d,"seconds":%f,"p50_ms":%f,"p99_ms":%f}',
    thread:get("sent"), summary.requests, thread:get("wrong"),
    errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3
  ))
end
