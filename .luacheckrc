-- The Lua files are checked joined together, as Redis runs them.
std = "lua51"
read_globals = { "redis", "cmsgpack", "KEYS", "ARGV", "FORMAT", "LIMIT", "DEFAULT_BUDGET" }
max_line_length = 120
