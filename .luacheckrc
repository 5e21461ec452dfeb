std = "lua51"
-- Those of Redis, and the constants that `script.rs` writes into the modules.
read_globals = { "redis", "cmsgpack", "struct", "KEYS", "ARGV", "FORMAT", "SECOND", "NEVER", "LIMIT", "DEFAULT_BUDGET" }
max_line_length = 120
